/*
 * Before a call that wants new connections, the leaders make NCCL calls like its own on scratch.
 * If they fail, the caller's buffers are untouched, and all ranks can still stage.
 */
#ifndef ONC_ROUTES_NCCL_REHEARSAL_H
#define ONC_ROUTES_NCCL_REHEARSAL_H

#include "collectives/routes/nccl/communicators.h"

bool nccl_rehearsal_fits(const team_t *team);

/* Starts the communicator's job, which sets its result. `scratch` is SCRATCH_PARTIALS. */
void nccl_rehearsal_start(nccl_comm_t *comm, ncclComm_t handle, uint64_t scratch);

#endif
