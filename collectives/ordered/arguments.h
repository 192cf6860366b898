/* Open MPI's bindings never see these calls, so all their checks are made here. */
#ifndef ONC_ORDERED_ARGUMENTS_H
#define ONC_ORDERED_ARGUMENTS_H

#include "collectives/ordered/state.h"

/* Returns an MPI error code, and has printed the cause. */
int arguments_read(const stream_comm_t *self, const enqueue_call_t *given, ordered_call_t *call);

/* Prints why a call cannot be queued, and returns the error. */
int arguments_refuse(const stream_comm_t *self, const call_t *call, int error, const char *why);

#endif
