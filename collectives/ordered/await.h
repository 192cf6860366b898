/* Making and freeing a stream communicator block, so they run the collectives' steps in a loop. */
#ifndef ONC_ORDERED_AWAIT_H
#define ONC_ORDERED_AWAIT_H

#include "collectives/ordered/state.h"

/*
 * Whether the step is done. If the ranks decline, the lowest one with a cause prints it. If the
 * step fails on any rank, the channel has failed, and no later step runs.
 */
bool await_step(stream_comm_t *self, status_t (*step)(collective_t *coll, bool begin));

/* Agrees on whether a CUDA call, and whatever else may have declined, succeeded on all ranks. */
bool await_success(stream_comm_t *self, const char *doing, CUresult result);

#endif
