/* The step that finds whether all ranks have device buffers, after calls on host buffers. */
#ifndef ONC_ENGINE_ROLL_CALL_H
#define ONC_ENGINE_ROLL_CALL_H

#include "collectives/engine/state.h"

next_t step_call_roll(operation_t *op);

/* Now and then during that step. OP_FALL_BACK if a rank has gone on without answering. */
next_t roll_call_check(operation_t *op);

#endif
