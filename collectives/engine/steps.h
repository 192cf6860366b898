/* The engine's steps and their helpers, by the file that has them. */
#ifndef ONC_ENGINE_STEPS_H
#define ONC_ENGINE_STEPS_H

#include "collectives/engine/state.h"

/* roll_call.c */
next_t step_call_roll(operation_t *op);

/* negotiation.c */
next_t step_admit(operation_t *op);
next_t step_propose(operation_t *op);
next_t step_agree(operation_t *op);
next_t step_decide(operation_t *op);
next_t step_restart(operation_t *op);
next_t step_wire_up(operation_t *op);
next_t step_check_peers(operation_t *op);
next_t step_lock(operation_t *op);
next_t step_agree_on_lock(operation_t *op);

/* trust.c */

/* Whether all ranks know that this call can do without an agreement; see agree/assertion.h. */
bool trust_is_possible(const collective_t *coll);
next_t step_trust(operation_t *op);

/* After each decision. */
void trust_note_agreement(const operation_t *op);

/* own_proposal.c */

/* Fills coll->start.own afresh, and coll->start.reduction. `route` may be NULL. */
void fill_proposal(collective_t *coll, const route_ops_t *route);

/* fallback.c */

/* For the reason in op->engine.decision. */
next_t step_fall_back(operation_t *op);
next_t step_commit(operation_t *op);

/* by_messages.c */

/*
 * For a call that takes no GPU route for that reason. Each rank decides alone, since the modules
 * below send the same messages either way.
 */
bool messages_beat_staging(const collective_t *coll, reason_t reason);

/* failure.c */

/* For the application's mistake in op->engine.decision. Nothing has been written. */
next_t step_reject(operation_t *op);

/* For a failure on this rank, which it reports and tells the other ranks of. */
next_t step_fail(operation_t *op);

/* For a failure on any rank. */
next_t step_abort(operation_t *op);

/* watchdog.c */

/* STATUS_AGAIN to go on waiting; otherwise OP_FAIL, OP_ABORT or OP_FALL_BACK. */
next_t watchdog_check(operation_t *op);

/* stream_order.c */

/* At the start of a call with device buffers. It may leave the wait deferred. */
CUresult stream_order_begin(operation_t *op);

/* Ends a deferral on a leader that has not launched when its call returns. */
CUresult stream_order_settle(operation_t *op);

#endif
