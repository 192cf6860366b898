/* While a collective waits: looks for failures here and elsewhere, and checks the time limits. */
#ifndef ONC_ENGINE_WATCHDOG_H
#define ONC_ENGINE_WATCHDOG_H

#include "collectives/engine/state.h"

/* STATUS_AGAIN to go on waiting; otherwise OP_FAIL, OP_ABORT or OP_FALL_BACK. */
next_t watchdog_check(operation_t *op);

#endif
