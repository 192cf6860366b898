/* The steps that take a call to the host: whether it may go, saying why, and going together. */
#ifndef ONC_ENGINE_FALLBACK_H
#define ONC_ENGINE_FALLBACK_H

#include "collectives/engine/state.h"

/* For the reason in op->engine.decision. */
next_t step_fall_back(operation_t *op);
next_t step_commit(operation_t *op);

#endif
