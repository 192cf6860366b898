/* Drives operations to their end: in the caller's loop, or from Open MPI's progress engine. */
#ifndef ONC_PLAN_ENGINE_H
#define ONC_PLAN_ENGINE_H

#include "collectives/plan/operation.h"

/* Returns an MPI error code. */
int engine_run(operation_t *op);

/* Calls op->complete when it ends, which may be at once. */
void engine_start(operation_t *op);

/* Whether no other collective is under way in this process, or can start before this one ends. */
bool engine_runs_alone(const operation_t *op);

void engine_stop(void);

#endif
