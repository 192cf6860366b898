/* The steps that end a collective with an error, leaving no rank waiting and no kernel writing. */
#ifndef ONC_ENGINE_FAILURE_H
#define ONC_ENGINE_FAILURE_H

#include "collectives/engine/state.h"

/* For the application's mistake in op->engine.decision. Nothing has been written. */
next_t step_reject(operation_t *op);

/* For a failure on this rank, which it reports and tells the other ranks of. */
next_t step_fail(operation_t *op);

/* For a failure on any rank. */
next_t step_abort(operation_t *op);

#endif
