#include "collectives/nccl/communicators.h"

#include "collectives/core/clock.h"
#include "collectives/core/hash.h"
#include "collectives/core/settings.h"
#include "collectives/core/usage.h"
#include "collectives/kernels/module.h"

#include <sched.h>
#include <stdlib.h>

typedef struct {
    nccl_comm_t *comm;
    ncclUniqueId id;
    int size, rank;
    nccl_comm_t *replaced;
    CUstream stream;
    uint64_t spare_word;
    bool exists;
    ncclResult_t result;
} start_t;

static const uint64_t longest_abort = 3 * SECOND;

static nccl_comm_t *newest_first;

static void unlist(const nccl_comm_t *comm)
{
    nccl_comm_t **link = &newest_first;
    while (*link != comm) {
        link = &(*link)->next;
    }
    *link = comm->next;
    usage.nccl_comms--;
}

static void list_first(nccl_comm_t *comm)
{
    comm->next = newest_first;
    newest_first = comm;
    usage.nccl_comms++;
}

nccl_comm_t *nccl_comm_find(const team_t *team)
{
    nccl_comm_t *comm = newest_first;
    while (comm != NULL && comm->leaders != team->leaders) {
        comm = comm->next;
    }
    if (comm != NULL && comm != newest_first) {
        unlist(comm);
        list_first(comm);
    }
    return comm;
}

ncclResult_t nccl_settle(ncclComm_t handle, ncclResult_t result)
{
    while (result == ncclInProgress) {
        sched_yield();
        ncclResult_t asked = onc_nccl.ncclCommGetAsyncError(handle, &result);
        result = asked != ncclSuccess ? asked : result;
    }
    return result;
}

static void run_abort(void *handle, const job_t *job)
{
    (void)job;
    onc_nccl.ncclCommAbort(*(ncclComm_t *)handle);
}

/*
 * Aborting loses nothing, because a collective ends only when every rank has finished it. It ends
 * kernels at once, but may then wait for the node's other ranks, which may keep theirs for long.
 */
static void abort_and_free(nccl_comm_t *comm)
{
    static const job_class_t class = {run_abort, NULL};
    job_t *job = NULL;
    if (onc_gpu_alive(comm->gpu)) {
        job = job_start(&class, comm->gpu->context, &comm->handle, sizeof comm->handle);
    }
    if (job != NULL) {
        job_allow(job, longest_abort);
    }
    free(comm);
}

void nccl_comm_drop(nccl_comm_t *comm)
{
    unlist(comm);
    abort_and_free(comm);
}

/* NCCL connects in the first collective. If that fails here, ranks can still stage. */
static ncclResult_t connect_ranks(const start_t *start, const job_t *job)
{
    ncclComm_t handle = start->comm->handle;
    void *word = (void *)start->spare_word;
    ncclResult_t result = nccl_settle(
        handle, onc_nccl.ncclAllReduce(word, word, 1, ncclUint8, ncclMax, handle, start->stream));
    while (result == ncclSuccess && !job_is_abandoned(job) &&
           onc_cuda.cuStreamQuery(start->stream) == CUDA_ERROR_NOT_READY) {
        sched_yield();
        onc_nccl.ncclCommGetAsyncError(handle, &result);
    }
    return result;
}

static void run_start(void *data, const job_t *job)
{
    start_t *start = data;
    ncclComm_t *handle = &start->comm->handle;
    if (start->replaced != NULL) {
        abort_and_free(start->replaced);
    }
    /* A nonblocking communicator starts a thread for every call. */
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 1;
    start->result =
        onc_nccl.ncclCommInitRankConfig(handle, start->size, start->id, start->rank, &config);
    start->result = nccl_settle(*handle, start->result);
    start->exists = start->result == ncclSuccess;
    if (start->exists && !job_is_abandoned(job)) {
        start->result = connect_ranks(start, job);
    }
}

static void discard_start(void *data)
{
    start_t *start = data;
    if (start->exists) {
        onc_nccl.ncclCommAbort(start->comm->handle);
    }
    free(start->comm);
}

/* The one that other ranks no longer have, or else the oldest if there are too many. */
static nccl_comm_t *make_room(const team_t *team)
{
    nccl_comm_t *comm = nccl_comm_find(team);
    if (comm == NULL && usage.nccl_comms >= (unsigned)settings.max_nccl_comms) {
        for (comm = newest_first; comm->next != NULL; comm = comm->next) {
        }
    }
    if (comm != NULL) {
        unlist(comm);
    }
    return comm;
}

job_t *nccl_comm_start(const team_t *team, onc_gpu_t *gpu, const ncclUniqueId *id)
{
    static const job_class_t class = {run_start, discard_start};
    nccl_comm_t *comm = calloc(1, sizeof *comm);
    if (comm == NULL) {
        return NULL;
    }
    comm->leaders = team->leaders;
    comm->id = hash_more(HASH_START, id, sizeof *id) | 1;
    comm->gpu = gpu;
    start_t start = {.comm = comm,
                     .id = *id,
                     .size = team->groups,
                     .rank = team->group,
                     .replaced = make_room(team),
                     .stream = gpu->streams[ONC_STREAM_NCCL],
                     .spare_word = module_spare_word(gpu)};
    job_t *job = job_start(&class, gpu->context, &start, sizeof start);
    if (job == NULL) {
        free(start.replaced);
        free(comm);
    }
    return job;
}

ncclResult_t nccl_comm_finish_start(job_t *job)
{
    start_t start;
    job_finish(job, &start);
    if (start.result == ncclSuccess) {
        list_first(start.comm);
    } else if (start.exists) {
        abort_and_free(start.comm);
    } else {
        free(start.comm);
    }
    return start.result;
}

/* In an order that all ranks share, so that none waits for another that is busy with the next. */
void nccl_comms_stop(void)
{
    while (newest_first != NULL) {
        nccl_comm_t *lowest = newest_first;
        for (nccl_comm_t *comm = newest_first; comm != NULL; comm = comm->next) {
            lowest = comm->id < lowest->id ? comm : lowest;
        }
        nccl_comm_drop(lowest);
    }
}
