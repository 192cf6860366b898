/* The ranks' own host collectives, while a stream communicator is made or freed. */
#ifndef ONC_ORDERED_TOGETHER_H
#define ONC_ORDERED_TOGETHER_H

#include "collectives/ordered/state.h"

/* Whether it holds on every rank. */
bool all_find(const stream_comm_t *self, bool holds);

/* The same for a step whose failure is news to the user: the lowest rank with a problem says it. */
bool all_succeed(const stream_comm_t *self, const char *doing, const char *problem);
bool all_succeed_in_cuda(const stream_comm_t *self, const char *doing, CUresult result);

/* Every rank's record, for the caller to free. NULL on all ranks if any is out of memory. */
void *gather_records(const stream_comm_t *self, const void *own, size_t bytes);

/* A barrier that gives up after a failure or coll_nccl_fail_after, and then returns false. */
bool all_arrive(stream_comm_t *self);

#endif
