/*
 * This process's NCCL communicators. MPI communicators with the same leaders share one, and it is
 * kept for later ones. Everything here needs the turn (core/turn.h).
 */
#ifndef ONC_NCCL_COMMUNICATORS_H
#define ONC_NCCL_COMMUNICATORS_H

#include "collectives/core/team.h"
#include "collectives/nccl/job.h"
#include "common/gpu.h"
#include "common/nccl_library.h"

enum {
    KNOWN_SHAPES = 1021
};

typedef struct nccl_comm {
    struct nccl_comm *next;
    uint64_t leaders;
    uint64_t id; /* not 0; ranks compare it, as each may have dropped the communicator alone */
    onc_gpu_t *gpu;
    ncclComm_t handle;
    uint64_t connected_shapes[KNOWN_SHAPES];
} nccl_comm_t;

nccl_comm_t *nccl_comm_find(const team_t *team);

/* Creating one. When the job has finished, nccl_comm_finish_start takes it over. */
job_t *nccl_comm_start(const team_t *team, onc_gpu_t *gpu, const ncclUniqueId *id);
ncclResult_t nccl_comm_finish_start(job_t *job);

/* Also ends its kernels and the calls that are waiting in it. */
void nccl_comm_drop(nccl_comm_t *comm);

/* NCCL_COMM_BLOCKING=0 overrides our choice, and calls then return before they are done. */
ncclResult_t nccl_settle(ncclComm_t handle, ncclResult_t result);

void nccl_comms_stop(void);

#endif
