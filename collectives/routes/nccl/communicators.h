/*
 * This process's NCCL communicators. MPI communicators with the same leaders share one, and it is
 * kept for later ones. Everything here needs the launch lock.
 *
 * NCCL may be aborted only while no thread is inside it, so whatever waits for other ranks needs a
 * nonblocking communicator. But that starts a thread for every call. So each of ours is a pair: a
 * nonblocking parent, which starts and connects, and a blocking child that is split from it, shares
 * its connections and makes the recurring calls.
 */
#ifndef ONC_ROUTES_NCCL_COMMUNICATORS_H
#define ONC_ROUTES_NCCL_COMMUNICATORS_H

#include "collectives/agree/team.h"
#include "collectives/routes/nccl/connections.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/job.h"

#include <sys/queue.h>

typedef struct nccl_comm {
    TAILQ_ENTRY(nccl_comm) in_cache;
    uint64_t leaders;
    uint64_t id; /* ranks compare it, as each may have dropped the communicator alone; 0: invalid */
    onc_gpu_t *gpu;
    ncclComm_t parent, child;
    connections_t connections;

    onc_job_t *job;        /* at most one at a time; it alone uses the handles then */
    atomic_bool cancelled; /* makes the job leave NCCL and end */
    /* For the job. */
    ncclUniqueId unique_id;
    struct nccl_comm *replaced;
    ncclComm_t rehearsing; /* the parent or the child */
    uint64_t scratch;
    CUstream stream;
    ncclResult_t result;
    bool is_cached;
    bool was_busy; /* the job has done nothing, because the context was */

    link_t links[]; /* the storage of connections.links */
} nccl_comm_t;

nccl_comm_t *nccl_comm_find(const team_t *team);

/* Whether the next one to start takes the place of another. */
bool nccl_comms_are_at_limit(void);

/*
 * A new communicator, whose job is starting it. NULL if there is no memory or no thread. One that
 * is not `cached` belongs to the caller alone, and needs no launch lock.
 */
nccl_comm_t *nccl_comm_start(const team_t *team, onc_gpu_t *gpu, const ncclUniqueId *id,
                             bool cached);

/* The first frees such a one by a job, which may be NULL; the second gives that a few seconds. */
onc_job_t *nccl_comm_begin_abort(nccl_comm_t *comm);
void nccl_await_abort(onc_job_t *job);

/*
 * For a job. NCCL waits for the whole context as it loads its kernels and as it first launches
 * them, so `run` gets an idle one. A stream communicator cannot be staged, and waits for a busy
 * one.
 */
void nccl_run_while_idle(nccl_comm_t *comm, void (*run)(nccl_comm_t *comm));

/* Frees the job if it has finished. */
bool nccl_comm_has_job(nccl_comm_t *comm);

/* Polls while a call is in progress. It is still so only if the job has been cancelled. */
ncclResult_t nccl_await_result(const nccl_comm_t *comm, ncclComm_t handle, ncclResult_t result);

/* Ends its job and its kernels, and frees it. This waits for all of the context's work. */
void nccl_comm_drop(nccl_comm_t *comm);

/* The same if the context is idle. Otherwise it is kept, unused, until the next start. */
void nccl_comm_invalidate(nccl_comm_t *comm);

void nccl_comms_stop(void);

#endif
