#include "collectives/routes/nccl/communicators.h"

#include "collectives/agree/assertion.h"
#include "collectives/call/settings.h"
#include "runtime/cuda/event.h"
#include "runtime/cuda/idle.h"
#include "runtime/observe/usage.h"
#include "runtime/util/clock.h"
#include "runtime/util/hash.h"
#include "runtime/util/history.h"

#include <sched.h>
#include <stdlib.h>

static const uint64_t longest_abort = 3 * SECOND;
static const uint64_t longest_cancellation = SECOND;

/* All ranks were idle a moment ago, and it would be a pity to stop them for an ordinary kernel. */
static const uint64_t job_patience = 200 * MILLISECOND;

static TAILQ_HEAD(comm_list, nccl_comm) last_used_first = TAILQ_HEAD_INITIALIZER(last_used_first);

static void unlist(nccl_comm_t *comm)
{
    TAILQ_REMOVE(&last_used_first, comm, in_cache);
    onc_usage.nccl_comms--;
}

static void list_first(nccl_comm_t *comm)
{
    TAILQ_INSERT_HEAD(&last_used_first, comm, in_cache);
    onc_usage.nccl_comms++;
}

nccl_comm_t *nccl_comm_find(const team_t *team)
{
    nccl_comm_t *comm = TAILQ_FIRST(&last_used_first);
    while (comm != NULL && comm->leaders != team->leaders) {
        comm = TAILQ_NEXT(comm, in_cache);
    }
    if (comm != NULL && comm != TAILQ_FIRST(&last_used_first)) {
        unlist(comm);
        list_first(comm);
    }
    return comm;
}

bool nccl_comms_are_at_limit(void)
{
    return onc_usage.nccl_comms >= (unsigned)settings.max_nccl_comms;
}

bool nccl_comm_has_job(nccl_comm_t *comm)
{
    if (comm->job != NULL && onc_job_is_finished(comm->job)) {
        onc_job_finish(comm->job);
        comm->job = NULL;
    }
    return comm->job != NULL;
}

ncclResult_t nccl_await_result(const nccl_comm_t *comm, ncclComm_t handle, ncclResult_t result)
{
    while (result == ncclInProgress && !comm->cancelled) {
        sched_yield();
        ncclResult_t asked = onc_nccl.ncclCommGetAsyncError(handle, &result);
        result = asked != ncclSuccess ? asked : result;
    }
    return result;
}

/* The parent goes first: that ends a split which is under way, and which may still set `child`. */
static void run_abort(void *data)
{
    nccl_comm_t *comm = data;
    if (comm->job != NULL) {
        onc_job_finish(comm->job);
    }
    onc_nccl.ncclCommAbort(comm->parent);
    onc_nccl.ncclCommAbort(comm->child);
    free(comm);
}

/*
 * Aborting loses nothing, because ranks confirm the calls after which it could come soon. It ends
 * kernels at once, but may then wait for the node's other ranks, which may keep theirs for long.
 */
onc_job_t *nccl_comm_begin_abort(nccl_comm_t *comm)
{
    comm->cancelled = true;
    onc_job_t *job =
        onc_gpu_alive(comm->gpu) ? onc_job_start(run_abort, comm, comm->gpu->context) : NULL;
    if (job == NULL && !nccl_comm_has_job(comm)) {
        free(comm);
    }
    return job;
}

void nccl_await_abort(onc_job_t *job)
{
    if (job != NULL) {
        onc_job_allow(job, longest_abort);
    }
}

void nccl_comm_drop(nccl_comm_t *comm)
{
    unlist(comm);
    nccl_await_abort(nccl_comm_begin_abort(comm));
}

static bool is_busy(onc_gpu_t *gpu)
{
    ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
    return !is_idle;
}

void nccl_run_while_idle(nccl_comm_t *comm, void (*run)(nccl_comm_t *comm))
{
    ONC_KEEP_IDLE(comm->gpu, job_patience);
    if (is_idle) {
        onc_idle_admit_nccl();
    }
    comm->was_busy = !is_idle && comm->is_cached;
    if (!comm->was_busy) {
        run(comm);
    }
}

void nccl_comm_invalidate(nccl_comm_t *comm)
{
    comm->id = 0;
    comm->cancelled = true;
    /* A job that is still starting NCCL has no kernel, and ends as soon as it sees that. */
    while (comm->rehearsing == NULL && nccl_comm_has_job(comm)) {
        sched_yield();
    }
    /* So does a rehearsal, unless it is within a blocking call. */
    uint64_t end = clock_now() + longest_cancellation;
    while (nccl_comm_has_job(comm) && clock_now() < end) {
        sched_yield();
    }
    if (comm->job != NULL || onc_stream_state(comm->gpu, ONC_STREAM_NCCL) == CUDA_ERROR_NOT_READY) {
        nccl_comm_drop(comm);
        return;
    }
    /* An abort waits for the whole context, so beside a kernel it is left to the next start. */
    ONC_KEEP_IDLE(comm->gpu, ONC_FOR_SET_UP);
    if (is_idle) {
        onc_idle_admit_nccl();
        nccl_comm_drop(comm);
    }
}

static ncclResult_t start_parent(nccl_comm_t *comm)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.splitShare = 1;
    ncclResult_t result = onc_nccl.ncclCommInitRankConfig(
        &comm->parent, comm->connections.peers, comm->unique_id, comm->connections.rank, &config);
    return nccl_await_result(comm, comm->parent, result);
}

static ncclResult_t split_child(nccl_comm_t *comm)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 1;
    ncclResult_t result =
        onc_nccl.ncclCommSplit(comm->parent, 0, comm->connections.rank, &comm->child, &config);
    /* Unlike other calls, this one returns success while it is still in progress. */
    return nccl_await_result(comm, comm->parent, result == ncclSuccess ? ncclInProgress : result);
}

static void start_pair(nccl_comm_t *comm)
{
    comm->result = start_parent(comm);
    if (comm->result == ncclSuccess) {
        comm->result = split_child(comm);
    }
}

static void run_start(void *data)
{
    nccl_comm_t *comm = data;
    if (comm->replaced != NULL) {
        nccl_await_abort(nccl_comm_begin_abort(comm->replaced));
    }
    nccl_run_while_idle(comm, start_pair);
}

/* The one that other ranks no longer have, or else the longest unused if there are too many. */
static nccl_comm_t *make_room(const team_t *team)
{
    nccl_comm_t *comm = nccl_comm_find(team);
    if (comm == NULL && nccl_comms_are_at_limit()) {
        comm = TAILQ_LAST(&last_used_first, comm_list);
        while (comm != NULL && assertion_relies_on(comm->leaders)) {
            comm = TAILQ_PREV(comm, comm_list, in_cache);
        }
    }
    if (comm != NULL) {
        unlist(comm);
    }
    return comm;
}

nccl_comm_t *nccl_comm_start(const team_t *team, onc_gpu_t *gpu, const ncclUniqueId *id,
                             bool cached)
{
    nccl_comm_t *comm = calloc(1, sizeof *comm + (size_t)team->groups * sizeof(link_t));
    if (comm == NULL) {
        return NULL;
    }
    comm->connections =
        (connections_t){.links = comm->links, .peers = team->groups, .rank = team->group};
    comm->id = hash_more(HASH_START, id, sizeof *id) | 1;
    comm->gpu = gpu;
    comm->stream = gpu->streams[ONC_STREAM_NCCL];
    comm->unique_id = *id;
    comm->is_cached = cached;
    comm->leaders = team->leaders;
    comm->replaced = cached ? make_room(team) : NULL;
    comm->job = onc_job_start(run_start, comm, gpu->context);
    if (comm->job != NULL) {
        onc_history.set_ups++;
        if (cached) {
            list_first(comm);
        }
        return comm;
    }
    if (comm->replaced != NULL) {
        list_first(comm->replaced);
    }
    free(comm);
    return NULL;
}

/* In an order that all ranks share, so that none waits for another that is busy with the next. */
void nccl_comms_stop(void)
{
    while (!TAILQ_EMPTY(&last_used_first)) {
        nccl_comm_t *lowest = TAILQ_FIRST(&last_used_first);
        for (nccl_comm_t *comm = lowest; comm != NULL; comm = TAILQ_NEXT(comm, in_cache)) {
            lowest = comm->id < lowest->id ? comm : lowest;
        }
        unlist(lowest);
        /* An abort would wait for the kernel, and its thread could outlive the plug-in. */
        if (is_busy(lowest->gpu)) {
            free(lowest);
        } else {
            nccl_await_abort(nccl_comm_begin_abort(lowest));
        }
    }
}
