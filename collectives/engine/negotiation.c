/* The steps in which ranks settle on a route, wire up and take the launch lock. */
#include "collectives/engine/steps.h"

#include "collectives/agree/channel.h"
#include "collectives/call/messages.h"
#include "collectives/engine/selection.h"
#include "runtime/util/clock.h"
#include "runtime/util/history.h"

/* A call is staged if another thread's reservation keeps it from the launch lock for this long. */
static const uint64_t longest_lock_wait = 100 * MILLISECOND;

/* A rank with nothing to send or receive joins on whatever GPU it has and may use. */
static onc_gpu_t *find_gpu(const collective_t *coll)
{
    onc_gpu_t *gpu = coll->channel->gpu;
    if (coll->buffers.on_host || coll->buffers.on_device) {
        return buffers_gpu(&coll->buffers);
    }
    if (onc_driver_forbidden()) {
        return NULL;
    }
    if (gpu != NULL && onc_gpu_alive(gpu)) {
        return gpu;
    }
    return patterns[coll->call.kind].uneven ? onc_gpu_any() : NULL;
}

next_t step_admit(operation_t *op)
{
    collective_t *coll = &op->coll;
    channel_t *channel = coll->channel;
    reason_t *why = &op->engine.decision.reason;
    if (!coll->start.has_ticket) {
        reason_t uncounted = channel_why_uncounted(&coll->call);
        *why = uncounted != REASON_NONE ? uncounted : REASON_HOST_MEMORY;
        return OP_FALL_BACK;
    }
    coll->start.gpu = find_gpu(coll);
    admission_t admission =
        channel_admit(channel, &coll->call, coll->buffers.on_host || coll->start.gpu == NULL);
    coll->start.number = admission.number;
    coll->start.small = admission.small;
    op->engine.admission = admission;
    *why = admission.why;
    if (coll->start.number == 0) {
        return OP_FALL_BACK;
    }
    coll->start.leader_decides = channel->leader_decides;
    /* Another rank has already said that this very call failed there. */
    if (coll->start.number == channel->last_call) {
        return OP_ABORT;
    }
    coll->start.trusts = trust_is_possible(coll);
    return admission.roll_call ? OP_CALL_ROLL : OP_PROPOSE;
}

next_t step_propose(operation_t *op)
{
    collective_t *coll = &op->coll;
    if (op->machine.entering) {
        switch_route(op, select_route(coll->channel, &settings, op->engine.gave_way));
        fill_proposal(coll, op->engine.route);
    }
    if (op->engine.route == NULL) {
        return OP_AGREE;
    }
    /* A route that declines has put its reason in the proposal, which all ranks must hear. */
    status_t status = drive_route(op, op->engine.route->propose);
    if (status != STATUS_DONE && status != STATUS_DECLINED) {
        return status;
    }
    if (coll->start.leader_decides) {
        op->engine.reported_route = op->engine.route->id;
        return OP_PREPARE;
    }
    return coll->start.trusts ? OP_TRUST : OP_AGREE;
}

static void report_lock(operation_t *op, proposal_t *proposal)
{
    const start_t *start = &op->coll.start;
    if (start->needs_lock && !start->lock.held) {
        proposal->flags |= PROPOSAL_NO_LOCK;
    } else if (start->needs_lock && op->engine.route->locked != NULL) {
        op->engine.route->locked(&op->coll, proposal);
    }
}

/* The first agreement after wire-up tells what all ranks could attach to. */
static void choose_means_of_agreement(operation_t *op)
{
    channel_t *channel = op->coll.channel;
    uint64_t flags = op->coll.start.all.flags;
    const route_ops_t *route = select_route(channel, &settings, NULL);
    /* Until peer access has been tested, all ranks need the full result of each agreement. */
    channel->leader_decides =
        route != NULL && route->leader_can_decide && channel->node.state != NODE_UNCHECKED &&
        (channel->node.state == NODE_OPEN || (flags & PROPOSAL_NO_CONTROL_BLOCK) == 0);
    channel->agreement.by_node = (flags & PROPOSAL_NO_SHM_AGREEMENT) == 0;
}

/*
 * With host buffers on some rank, the agreement can end before the leader has read this rank's
 * post. This rank must not go on and overwrite it until then.
 */
static bool post_is_still_needed(const operation_t *op)
{
    const control_t *control = &op->coll.channel->control;
    return (op->coll.start.all.flags & PROPOSAL_HOST) != 0 && op->engine.route != NULL &&
           control->attached && !control_leader_has_read(control);
}

next_t step_agree(operation_t *op)
{
    collective_t *coll = &op->coll;
    start_t *start = &coll->start;
    if (op->machine.entering) {
        if (coll->channel->control.attached && control_leads(&coll->channel->control)) {
            control_finish_reading(&coll->channel->control);
        }
        start->own.age = launch_lock_clock();
        if (start->needs_lock && op->engine.locks_early) {
            launch_lock_reserve(&start->lock, start->own.age, coll->channel->id);
        }
        report_lock(op, &start->own);
    }
    status_t status = collective_agree(coll, op->machine.entering, &start->own);
    if (status != STATUS_DONE) {
        return status;
    }
    start->all = *agreement_result(&coll->channel->agreement);
    if (post_is_still_needed(op)) {
        return STATUS_AGAIN;
    }
    op->engine.agreed = true;
    if (op->engine.wired_up) {
        choose_means_of_agreement(op);
    }
    return OP_DECIDE;
}

/* With the lock on all ranks the route may prepare. Otherwise all yield it and ask again. */
static next_t follow_lock(operation_t *op)
{
    start_t *start = &op->coll.start;
    if ((start->all.flags & PROPOSAL_NO_LOCK) != 0) {
        launch_lock_yield(&start->lock);
        return OP_LOCK;
    }
    launch_lock_use(&start->lock);
    return OP_PREPARE;
}

static bool check_is_due(const collective_t *coll)
{
    const node_group_t *node = &coll->channel->node;
    return node->state == NODE_UNCHECKED && coll->start.number >= node->next_check;
}

/* Whether ranks must propose again, because the route gives way or a better one may open. */
static bool changes_route(operation_t *op)
{
    collective_t *coll = &op->coll;
    decision_t decision = op->engine.decision;
    const route_ops_t *route = op->engine.route;
    if ((coll->start.all.flags & (PROPOSAL_HOST | PROPOSAL_MOVED)) != 0) {
        return false;
    }
    if (route != NULL && route->gives_way != NULL && route->gives_way(coll, decision)) {
        op->engine.gave_way = route;
        op->engine.wired_up |= !route->serves(coll->channel);
        return true;
    }
    return (decision_suits_gpu(decision) || decision.reason == REASON_COMMUNICATOR) &&
           check_is_due(coll);
}

next_t step_decide(operation_t *op)
{
    start_t *start = &op->coll.start;
    if (start->all.longest < op->engine.admission.least_bytes) {
        start->all.flags |= PROPOSAL_SMALL;
    }
    op->engine.decision = select_action(&start->all, op->engine.route, &settings);
    channel_note_agreement(op->coll.channel, op->coll.call.kind, &start->all, op->engine.decision);
    trust_note_agreement(op);
    /* The rank with host buffers will not tell of this request again. */
    if (op->coll.call.form == FORM_PERSISTENT && (start->all.flags & PROPOSAL_HOST) != 0) {
        channel_retire(op->coll.channel, start->number, op->engine.decision.reason);
    }
    if (changes_route(op)) {
        return OP_RESTART;
    }
    switch (op->engine.decision.action) {
    case ACTION_REJECT:
        return OP_REJECT;
    case ACTION_HOST:
        return OP_FALL_BACK;
    case ACTION_WIRE_UP:
        return OP_RESTART;
    default:
        op->engine.reported_route = op->engine.route->id;
        /* A leader declines what needs a full agreement, even if the GPU can do it. */
        return start->leader_decides ? OP_RESTART : follow_lock(op);
    }
}

/* The next proposal may find another route or leader, so the host waits for the default stream. */
next_t step_restart(operation_t *op)
{
    collective_t *coll = &op->coll;
    if (coll->start.in_background && !agreement_is_in_memory(&coll->channel->agreement)) {
        return STATUS_AGAIN;
    }
    switch_route(op, NULL);
    coll->start.leader_decides = false;
    next_t next = op->engine.decision.action == ACTION_WIRE_UP ? OP_WIRE_UP
                  : check_is_due(coll)                         ? OP_CHECK_PEERS
                                                               : OP_PROPOSE;
    return then(collective_await_default_stream(coll), next);
}

next_t step_wire_up(operation_t *op)
{
    collective_t *coll = &op->coll;
    channel_t *channel = coll->channel;
    const team_t *team = &channel->team;
    status_t status = collective_wire_up(coll, op->machine.entering);
    if (status != STATUS_DONE) {
        return status;
    }
    /*
     * Where the leader decides, only calls through scratch need a full agreement. Persistent
     * requests may be many, and so do not each keep shared memory for that.
     */
    const route_ops_t *route = select_route(channel, &settings, NULL);
    wireup_attach_agreement(channel, coll->call.form != FORM_PERSISTENT || route == NULL ||
                                         !route->leader_can_decide || check_is_due(coll));
    op->engine.wired_up = true;
    onc_history.set_ups++;
    log_detail("%s: %d ranks on %d GPUs; rank %d is one of %d on device %d",
               call_communicator_name(&coll->call), team->size, team->groups,
               team->members[team->self], team->member_count, channel->gpu->device);
    return check_is_due(coll) ? OP_CHECK_PEERS : OP_PROPOSE;
}

next_t step_check_peers(operation_t *op)
{
    op->engine.wired_up = true;
    onc_history.set_ups++;
    return then(routes_verify(&op->coll, op->machine.entering), OP_PROPOSE);
}

next_t step_lock(operation_t *op)
{
    start_t *start = &op->coll.start;
    lock_status_t status =
        start->needs_lock ? launch_lock_request(&start->lock, start->all.age, op->coll.channel->id)
                          : LOCK_HELD;
    if (status == LOCK_RESERVED && op->engine.locked_out_since == 0) {
        op->engine.locked_out_since = clock_now();
    } else if (status == LOCK_RESERVED &&
               clock_now() > op->engine.locked_out_since + longest_lock_wait) {
        collective_decline(&op->coll, REASON_OTHER_THREAD, NULL, NULL);
    }
    return status == LOCK_IN_USE ? STATUS_AGAIN : OP_AGREE_ON_LOCK;
}

next_t step_agree_on_lock(operation_t *op)
{
    collective_t *coll = &op->coll;
    proposal_t own = {.reason = coll->start.own.reason};
    if (op->machine.entering) {
        report_lock(op, &own);
    }
    status_t status = collective_agree(coll, op->machine.entering, &own);
    /* Without the lock, stop for now, so that the collective that has it can advance. */
    if (status != STATUS_DONE || (own.flags & PROPOSAL_NO_LOCK) != 0) {
        return status == STATUS_FAILED ? STATUS_FAILED : STATUS_AGAIN;
    }
    const proposal_t *locks = agreement_result(&coll->channel->agreement);
    proposal_t *all = &coll->start.all;
    all->flags = (all->flags & ~(uint64_t)PROPOSAL_NO_LOCK) | locks->flags;
    all->resource_id = locks->resource_id;
    all->reason = locks->reason;
    return all->reason != REASON_NONE ? OP_DECIDE : follow_lock(op);
}
