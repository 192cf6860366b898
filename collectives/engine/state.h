/* The engine's states, and what its steps share. operation.c has the table of transitions. */
#ifndef ONC_ENGINE_STATE_H
#define ONC_ENGINE_STATE_H

#include "collectives/call/observing.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/route.h"
#include "runtime/progress/worklist.h"

typedef enum {
    OP_QUEUED,
    OP_ADMIT,
    OP_CALL_ROLL,
    OP_PROPOSE,
    OP_TRUST,
    OP_AGREE,
    OP_DECIDE,
    OP_RESTART,
    OP_WIRE_UP,
    OP_CHECK_PEERS,
    OP_LOCK,
    OP_AGREE_ON_LOCK,
    OP_FALL_BACK,
    OP_PREPARE,
    OP_COMMIT,
    OP_RUN,
    OP_REJECT,
    OP_FAIL,
    OP_ABORT,
    OP_FINISH,
    OP_RETURN
} op_state_t;

/* The engine's own part of what starts out as zero on each start. */
typedef struct {
    const route_ops_t *route;    /* whose state is in coll.route_state, or NULL */
    const route_ops_t *gave_way; /* the last route to pass the call on, or NULL */
    route_t reported_route;
    admission_t admission;
    decision_t decision;
    CUresult start_result;
    bool alone;       /* no other collective is under way in this process, or can start */
    bool locks_early; /* it may reserve the launch lock before all ranks have arrived */
    bool agreed;      /* all ranks have taken part in a full agreement on this call */
    bool wired_up;    /* in this call; also set if a route has opened or closed in it */

    int late_error; /* to return after the call has run */
    uint64_t waiting_since, next_check;
    uint64_t locked_out_since; /* by a reservation of the launch lock */

    bool observed;
    observation_t observation;
} engine_t;

typedef struct operation {
    collective_t coll;
    machine_t machine;
    engine_t engine;
    ticket_t ticket;
    atomic_bool served; /* it is first in the queue, or needs no place there */
    /* For requests. */
    work_link_t link;
    void (*complete)(struct operation *op);
} operation_t;

/* Leaves the current route, if any, and takes `route` with a fresh state unless it is NULL. */
static inline void switch_route(operation_t *op, const route_ops_t *route)
{
    if (op->engine.route != NULL && op->engine.route->release != NULL) {
        op->engine.route->release(&op->coll);
    }
    launch_lock_release(&op->coll.start.lock);
    op->coll.start.needs_lock = false;
    op->coll.start.more_fragments = false;
    op->engine.route = route;
    if (route != NULL) {
        memset(op->coll.route_state, 0, route->state_bytes);
    }
}

/* For a step that runs one function of the route: calls it, and later the route's `progress`. */
static inline status_t drive_route(operation_t *op, status_t (*function)(collective_t *))
{
    return op->machine.entering ? function(&op->coll) : op->engine.route->progress(&op->coll);
}

#endif
