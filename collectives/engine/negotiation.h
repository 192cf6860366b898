/* The steps in which ranks settle on a route, wire up and take the launch lock. */
#ifndef ONC_ENGINE_NEGOTIATION_H
#define ONC_ENGINE_NEGOTIATION_H

#include "collectives/engine/state.h"

next_t step_admit(operation_t *op);
next_t step_propose(operation_t *op);
next_t step_agree(operation_t *op);
next_t step_decide(operation_t *op);
next_t step_restart(operation_t *op);
next_t step_wire_up(operation_t *op);
next_t step_check_peers(operation_t *op);
next_t step_lock(operation_t *op);
next_t step_agree_on_lock(operation_t *op);

#endif
