/* Drives operations to their end: in the caller's loop, or from Open MPI's progress engine. */
#ifndef ONC_PLAN_ENGINE_H
#define ONC_PLAN_ENGINE_H

#include "collectives/plan/operation.h"

/* Returns an MPI error code. */
int engine_run(operation_t *op);

/* Calls op->complete when it ends, which may be at once. */
void engine_start(operation_t *op);

/* Whether no request of ours is under way, and no other thread can make a call. */
bool engine_is_idle(void);

void engine_stop(void);

#endif
