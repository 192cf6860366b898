/* Drives operations to their end: in the caller's loop, or from Open MPI's progress engine. */
#ifndef ONC_ENGINE_PROGRESS_H
#define ONC_ENGINE_PROGRESS_H

#include "collectives/engine/operation.h"

/* Returns an MPI error code. */
int engine_run(operation_t *op);

/* Calls op->complete when it ends, which may be at once. */
void engine_start(operation_t *op);

void engine_stop(void);

#endif
