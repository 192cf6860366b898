/* Between nodes, by an NCCL communicator of its own. The GPU's context is current. */
#ifndef ONC_ORDERED_BY_NCCL_H
#define ONC_ORDERED_BY_NCCL_H

#include "collectives/ordered/state.h"

/* Collective, and all ranks get the same answer. Each has a GPU to itself. */
bool by_nccl_open(stream_comm_t *self);

/* Why NCCL cannot do the call, or NULL. Sets the MPI error code for that. */
const char *by_nccl_obstacle(const ordered_call_t *call, int *error);

/* These return NULL, or what has gone wrong. */
const char *by_nccl_enqueue(stream_comm_t *self, const ordered_call_t *call);
const char *by_nccl_problem(stream_comm_t *self);

/* Has a job end its kernels, and never waits. It does nothing while a call is inside NCCL. */
void by_nccl_abort(stream_comm_t *self);

/* Once the watchdog has stopped. */
void by_nccl_close(stream_comm_t *self);

#endif
