#include "collectives/nccl/communicators.h"

#include "collectives/core/hash.h"
#include "collectives/core/settings.h"
#include "collectives/core/usage.h"

#include <sched.h>
#include <stdlib.h>

typedef struct {
    nccl_comm_t *comm;
    ncclUniqueId id;
    int size, rank;
    ncclComm_t replaced;
    ncclResult_t result;
} start_t;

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

/*
 * Aborting needs no other rank, unlike destroying. It loses nothing: a collective ends only when
 * every rank has finished it.
 */
void nccl_comm_drop(nccl_comm_t *comm)
{
    unlist(comm);
    if (onc_gpu_alive(comm->gpu)) {
        bool switched = onc_gpu_enter(comm->gpu);
        onc_nccl.ncclCommAbort(comm->handle);
        onc_gpu_leave(switched);
    }
    free(comm);
}

static void run_start(void *data)
{
    start_t *start = data;
    ncclComm_t *handle = &start->comm->handle;
    if (start->replaced != NULL) {
        onc_nccl.ncclCommAbort(start->replaced);
    }
    /* A nonblocking communicator starts a thread for every call, which doubles the latency. */
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 1;
    start->result =
        onc_nccl.ncclCommInitRankConfig(handle, start->size, start->id, start->rank, &config);
    start->result = nccl_settle(*handle, start->result);
}

static void discard_start(void *data)
{
    start_t *start = data;
    if (start->result == ncclSuccess) {
        onc_nccl.ncclCommAbort(start->comm->handle);
    }
    free(start->comm);
}

/* The one that other ranks no longer have, or else the oldest if there are too many. */
static ncclComm_t make_room(const team_t *team)
{
    nccl_comm_t *comm = nccl_comm_find(team);
    if (comm == NULL && usage.nccl_comms >= (unsigned)settings.max_nccl_comms) {
        for (comm = newest_first; comm->next != NULL; comm = comm->next) {
        }
    }
    if (comm == NULL) {
        return NULL;
    }
    unlist(comm);
    ncclComm_t handle = onc_gpu_alive(comm->gpu) ? comm->handle : NULL;
    free(comm);
    return handle;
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
    start_t start = {comm, *id, team->groups, team->group, make_room(team), ncclSuccess};
    job_t *job = job_start(&class, gpu->context, &start, sizeof start);
    if (job == NULL) {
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
    } else {
        free(start.comm);
    }
    return start.result;
}

void nccl_comms_stop(void)
{
    while (newest_first != NULL) {
        nccl_comm_drop(newest_first);
    }
}
