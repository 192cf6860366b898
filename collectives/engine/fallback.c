/* The steps that take a call to the host: whether it may go, saying why, and going together. */
#include "collectives/engine/steps.h"

#include "collectives/agree/peers.h"
#include "collectives/call/messages.h"
#include "collectives/engine/selection.h"
#include "runtime/kernels/arguments.h"

/*
 * A persistent request stops agreeing once the answer is final. But a GPU may be less busy next
 * time, a small request may still want its time limits, and a reduction in rank order needs all
 * ranks to know.
 */
static bool is_final(const collective_t *coll, reason_t reason)
{
    return coll->call.form == FORM_PERSISTENT && coll->start.number != 0 &&
           (reason != REASON_SMALL || !collective_confirms(coll)) && reason != REASON_GPU_BUSY &&
           reason != REASON_OTHER_THREAD && !coll->start.in_rank_order;
}

/* From here on this rank neither sends nor receives notices that the call has failed. */
static void stop_watching(operation_t *op)
{
    if (is_final(&op->coll, op->engine.decision.reason)) {
        channel_retire(op->coll.channel, op->coll.start.number, op->engine.decision.reason);
    }
    op->coll.start.number = 0;
}

/* A barrier before the modules below, which would wait for ever for a rank that has failed. */
next_t step_commit(operation_t *op)
{
    static const proposal_t blank;
    status_t status = collective_agree(&op->coll, op->machine.entering, &blank);
    if (status == STATUS_DONE) {
        stop_watching(op);
    }
    return then(status, OP_RUN);
}

/* Only the lowest rank that has the plug-in prints the message. */
static void explain_mismatch(const call_t *call, reason_t reason)
{
    int reporter = 0;
    while (peer_mismatch(call->comm, reporter) == REASON_NO_PLUGIN) {
        reporter++;
    }
    if (reporter == ompi_comm_rank(call->comm)) {
        say(reason == REASON_NO_PLUGIN ? "no plug-in" : "settings differ",
            call_communicator_name(call));
    }
}

/* All ranks mark the reason as printed, so it appears once even if another rank meets it later. */
static void explain(const collective_t *coll, reason_t reason)
{
    static atomic_bool said[REASON_COUNT];
    if (reason == REASON_NONE || said[reason] || atomic_exchange(&said[reason], true)) {
        return;
    }
    const start_t *start = &coll->start;
    int rank = ompi_comm_rank(coll->call.comm);
    const char *name = patterns[coll->call.kind].name;
    if (reason == REASON_SETTINGS_DIFFER || reason == REASON_NO_PLUGIN) {
        explain_mismatch(&coll->call, reason);
    } else if (start->cause.doing != NULL && start->all.reason_rank == rank &&
               start->own.reason == reason) {
        say(start->by_messages ? "fall back to messages" : "fall back", name, reasons[reason].text,
            start->cause.doing, rank, onc_hostname(), start->cause.problem, reasons[reason].remedy);
    } else if (coll->buffers.on_device) {
        log_detail("%s: %s, %s", name, reasons[reason].text,
                   start->by_messages ? "sent as device messages" : "staged through the host");
    }
}

/* Whether all ranks have heard of this call's device buffers, and so act on one decision. */
static bool all_listened(const start_t *start)
{
    return start->number != 0 && proposal_is_all_on_device(&start->all);
}

/*
 * Ranks with host buffers have gone on to the modules below and wait there. If there are any, this
 * rank runs the call too, and returns the error afterwards.
 */
static void apply_strictness(operation_t *op, reason_t reason)
{
    const call_t *call = &op->coll.call;
    /* With this reason, other ranks may be sending device messages, which strict mode allows. */
    bool together = all_listened(&op->coll.start) && reason != REASON_COMMUNICATOR;
    if (!together && !op->coll.buffers.on_device) {
        return;
    }
    if (!together || ompi_comm_rank(call->comm) == 0) {
        say("strict", patterns[call->kind].name, call_communicator_name(call), reasons[reason].text,
            reasons[reason].remedy);
    }
    if (together || op->coll.channel == NULL) {
        op->coll.start.error = MPI_ERR_UNSUPPORTED_OPERATION;
    } else {
        op->engine.late_error = MPI_ERR_UNSUPPORTED_OPERATION;
    }
}

/*
 * Whether our kernels would have done this reduction, but for the state of a GPU or of its memory.
 * Its bits must not depend on that.
 */
static bool needs_rank_order(const operation_t *op, reason_t reason)
{
    const collective_t *coll = &op->coll;
    const route_ops_t *route = op->engine.route;
    return patterns[coll->call.kind].reduces && all_listened(&coll->start) &&
           ((route != NULL && route->reduces_in_rank_order) ||
            coll->channel->node.state == NODE_UNCHECKED) &&
           coll->channel->team.size <= MOST_RANKS_PER_GPU &&
           (reasons[reason].severity == SCOPE_TEAM || reason == REASON_OTHER_THREAD ||
            reason == REASON_NEW_BUFFER) &&
           coll->start.reduction.op != OPERATOR_COUNT;
}

static bool goes_by_node(const operation_t *op, reason_t reason)
{
    bool lacks_only_nccl = reason == REASON_NO_NCCL || reason == REASON_NCCL_FAILED ||
                           reason == REASON_NCCL_REFUSED || reason == REASON_OWN_NCCL;
    return lacks_only_nccl && all_listened(&op->coll.start) && !settings.strict &&
           !op->coll.start.in_rank_order && op->engine.route != fallback_by_node_route &&
           staged_by_node_suits(&op->coll);
}

next_t step_fall_back(operation_t *op)
{
    collective_t *coll = &op->coll;
    start_t *start = &coll->start;
    reason_t reason = op->engine.decision.reason;
    bool on_device = coll->buffers.on_device;
    start->in_rank_order = needs_rank_order(op, reason);
    bool by_node = goes_by_node(op, reason);
    start->by_messages = !by_node && messages_beat_staging(coll, reason);
    op->engine.reported_route = start->by_messages ? ROUTE_MESSAGES
                                : on_device        ? ROUTE_STAGED
                                                   : ROUTE_PASS;
    start->reason = on_device ? reason : REASON_NONE;
    switch_route(op, by_node ? fallback_by_node_route : fallback_route);
    if (on_device && coll->channel != NULL && coll->channel->gpu_lost) {
        say("gpu lost", patterns[coll->call.kind].name, call_communicator_name(&coll->call));
        start->error = MPI_ERR_OTHER;
    } else if (settings.strict && !start->by_messages && reason != REASON_GPU_BUSY) {
        apply_strictness(op, reason);
    }
    if (start->error != MPI_SUCCESS) {
        return OP_FINISH;
    }
    if (buffers_out_of_range(&coll->buffers)) {
        op->engine.decision.fault = FAULT_RANGE;
        return OP_REJECT;
    }
    if (start->number != 0 || on_device) {
        explain(coll, reason);
    }
    if (by_node) {
        /* The lack of NCCL may have hidden a reason that keeps our kernels from the call too. */
        fill_proposal(coll, fallback_by_node_route);
    } else if (!all_listened(start) || !op->engine.agreed || !collective_confirms(coll)) {
        stop_watching(op);
    }
    return OP_PREPARE;
}
