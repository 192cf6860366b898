#include "collectives/engine/operation.h"

#include "collectives/engine/selection.h"
#include "collectives/engine/steps.h"
#include "runtime/kernels/module.h"

#include <sys/param.h>

enum {
    POLLS_IN_A_START = 64 /* about two microseconds */
};

/* Even a call that has failed waits for its ticket, because later calls are served after it. */
static next_t step_queued(operation_t *op)
{
    collective_t *coll = &op->coll;
    start_t *start = &coll->start;
    if (!atomic_load_explicit(&op->served, memory_order_acquire)) {
        return STATUS_AGAIN;
    }
    CUresult result = op->engine.start_result;
    if (result == CUDA_SUCCESS && start->default_stream.state == DEFAULT_STREAM_ON_HOST) {
        result = default_stream_poll(&start->default_stream);
    }
    status_t status = collective_check(coll, "Waiting for the default stream", result);
    if (status == STATUS_FAILED) {
        op->engine.reported_route = ROUTE_STAGED;
        start->reason = REASON_BROKEN;
        if (start->has_ticket && channel_why_uncounted(&coll->call) == REASON_NONE) {
            start->number = ++coll->channel->calls;
        }
    } else if (status == STATUS_DONE && coll->channel == NULL) {
        switch_route(op, reduce_local_route);
        op->engine.reported_route = reduce_local_route->id;
        return OP_PREPARE;
    }
    return then(status, OP_ADMIT);
}

/* Like `then`, for a function of the route, which may also decline. */
static next_t follow_route(operation_t *op, status_t status, next_t state)
{
    if (status != STATUS_DECLINED) {
        return then(status, state);
    }
    if (op->engine.route == fallback_by_node_route) {
        return OP_FALL_BACK;
    }
    if (op->coll.channel != NULL) {
        return OP_DECIDE;
    }
    op->engine.decision.reason = op->coll.start.own.reason;
    return OP_FALL_BACK;
}

static next_t step_prepare(operation_t *op)
{
    status_t status = drive_route(op, op->engine.route->prepare);
    bool commits = op->engine.route == fallback_route && op->coll.start.number != 0;
    return follow_route(op, status, commits ? OP_COMMIT : OP_RUN);
}

static next_t step_run(operation_t *op)
{
    start_t *start = &op->coll.start;
    const route_ops_t *route = op->engine.route;
    status_t status = STATUS_AGAIN;
    if (op->machine.entering) {
        status =
            route->enqueue(&op->coll, default_stream_choose(&start->default_stream, route->stream,
                                                            route->ordered_stream));
    } else {
        status = route->progress(&op->coll);
    }
    return follow_route(op, status, start->more_fragments ? OP_PREPARE : OP_FINISH);
}

static next_t step_finish(operation_t *op)
{
    collective_t *coll = &op->coll;
    coll->start.number = 0;
    coll->start.error =
        coll->start.error != MPI_SUCCESS ? coll->start.error : op->engine.late_error;
    default_stream_close(&coll->start.default_stream);
    switch_route(op, NULL);
    collective_release_channel(coll);
    return OP_RETURN;
}

/* Records are written within MPI calls. */
static next_t step_return(operation_t *op)
{
    collective_t *coll = &op->coll;
    if (op->engine.observed) {
        onc_observer_end(&coll_observer, &op->engine.observation, op->engine.reported_route,
                         coll->start.reason, coll->start.error);
    }
    return STATUS_DONE;
}

/*
 * Besides these, a step that returns STATUS_FAILED leads to OP_FAIL, and the watchdog may end a
 * wait with OP_FAIL, OP_ABORT or OP_FALL_BACK.
 */
static STATE_TABLE(operation_t) states[] = {
    [OP_QUEUED] = {"queued", step_queued, TO(OP_ADMIT) | TO(OP_PREPARE)},
    [OP_ADMIT] = {"admit", step_admit,
                  TO(OP_CALL_ROLL) | TO(OP_PROPOSE) | TO(OP_FALL_BACK) | TO(OP_ABORT)},
    [OP_CALL_ROLL] = {"call roll", step_call_roll, FOREGROUND | TO(OP_PROPOSE) | TO(OP_FALL_BACK)},
    [OP_PROPOSE] = {"propose", step_propose, TO(OP_TRUST) | TO(OP_AGREE) | TO(OP_PREPARE)},
    [OP_TRUST] = {"trust", step_trust, TO(OP_AGREE) | TO(OP_PREPARE)},
    [OP_AGREE] = {"agree", step_agree, TO(OP_DECIDE)},
    [OP_DECIDE] = {"decide", step_decide,
                   TO(OP_PREPARE) | TO(OP_LOCK) | TO(OP_RESTART) | TO(OP_FALL_BACK) |
                       TO(OP_REJECT)},
    [OP_RESTART] = {"restart", step_restart, TO(OP_WIRE_UP) | TO(OP_CHECK_PEERS) | TO(OP_PROPOSE)},
    [OP_WIRE_UP] = {"wire up", step_wire_up, FOREGROUND | TO(OP_CHECK_PEERS) | TO(OP_PROPOSE)},
    [OP_CHECK_PEERS] = {"check peers", step_check_peers, FOREGROUND | TO(OP_PROPOSE)},
    [OP_LOCK] = {"lock", step_lock, TO(OP_AGREE_ON_LOCK)},
    [OP_AGREE_ON_LOCK] = {"agree on lock", step_agree_on_lock,
                          TO(OP_PREPARE) | TO(OP_LOCK) | TO(OP_DECIDE)},
    [OP_FALL_BACK] = {"fall back", step_fall_back,
                      FOREGROUND | TO(OP_PREPARE) | TO(OP_REJECT) | TO(OP_FINISH)},
    [OP_PREPARE] = {"prepare", step_prepare,
                    TO(OP_RUN) | TO(OP_COMMIT) | TO(OP_DECIDE) | TO(OP_FALL_BACK)},
    [OP_COMMIT] = {"commit", step_commit, TO(OP_RUN)},
    [OP_RUN] = {"run", step_run, TO(OP_FINISH) | TO(OP_PREPARE) | TO(OP_FALL_BACK)},
    [OP_REJECT] = {"reject", step_reject, FOREGROUND | TO(OP_FINISH)},
    [OP_FAIL] = {"fail", step_fail, FOREGROUND | TO(OP_ABORT) | TO(OP_FINISH)},
    [OP_ABORT] = {"abort", step_abort, FOREGROUND | TO(OP_FINISH)},
    [OP_FINISH] = {"finish", step_finish, TO(OP_RETURN)},
    [OP_RETURN] = {"return", step_return, FOREGROUND},
};

DEFINE_MACHINE(operation_t, states, "engine", &self->coll)

static inline status_t advance(operation_t *op, bool watches)
{
    for (;;) {
        op->coll.start.waits_in_memory = false;
        next_t next = machine_run(op);
        INVARIANT(next != STATUS_DECLINED);
        if (next == STATUS_FAILED) {
            next = OP_FAIL;
        } else if (watches && next == STATUS_AGAIN && op->coll.start.number != 0 &&
                   op->machine.state != OP_FAIL) {
            next = watchdog_check(op);
        }
        if (next < 0) {
            return next;
        }
        machine_enter(op, next);
    }
}

status_t operation_advance(operation_t *op)
{
    return advance(op, true);
}

status_t operation_poll(operation_t *op)
{
    return advance(op, false);
}

/* Layouts are type attributes, which Open MPI locks only in programs that ask for threads. */
static bool needs_layout(const collective_t *coll, const buffer_t *buffer)
{
    return buffer->residence.memory == MEMORY_DEVICE && !buffer->residence.dense &&
           !patterns[coll->call.kind].reduces && !opal_using_threads();
}

/*
 * Whether the states that it can reach, short of a FOREGROUND one, make no call of Open MPI's, or
 * only such as any thread may make in this program.
 */
static bool may_run_in_background(const operation_t *op)
{
    const collective_t *coll = &op->coll;
    const channel_t *channel = coll->channel;
    const route_ops_t *route = op->engine.route;
    if (!coll->start.has_ticket || coll->buffers.on_host || route_stages(route) ||
        op->engine.wired_up || needs_layout(coll, &coll->buffers.input) ||
        needs_layout(coll, &coll->buffers.output)) {
        return false;
    }
    bool leader_decides =
        op->machine.state <= OP_ADMIT ? channel->leader_decides : coll->start.leader_decides;
    return (leader_decides || agreement_is_in_memory(&channel->agreement) ||
            (channel->agreement.by_node && opal_using_threads())) &&
           onc_module_is_loaded(channel->gpu);
}

onc_gpu_t *operation_awaits_messages(const operation_t *op)
{
    const channel_t *channel = op->coll.channel;
    return op->machine.state > OP_QUEUED && may_run_in_background(op) &&
                   channel->agreement.stage == AGREEMENT_AMONG_NODES
               ? channel->gpu
               : NULL;
}

bool operation_advance_in_background(operation_t *op)
{
    start_t *start = &op->coll.start;
    unsigned before = start->transitions;
    if (may_run_in_background(op)) {
        start->in_background = true;
        operation_poll(op);
        start->in_background = false;
    }
    return start->transitions != before;
}

static bool has_deferred_stream(const operation_t *op, status_t status)
{
    return status == STATUS_AGAIN && op->coll.start.default_stream.state == DEFAULT_STREAM_DEFERRED;
}

/*
 * The leader polls briefly before it makes its stream wait for the default stream. If all ranks
 * start together it can launch in that time, which is cheaper.
 */
status_t operation_advance_in_start(operation_t *op)
{
    status_t status = operation_poll(op);
    for (int polls = 0; polls < POLLS_IN_A_START && has_deferred_stream(op, status); polls++) {
        status = operation_poll(op);
    }
    if (has_deferred_stream(op, status) &&
        collective_check(&op->coll, "Waiting for the default stream", stream_order_settle(op)) ==
            STATUS_FAILED) {
        status = operation_advance(machine_enter(op, OP_FAIL));
    }
    return status;
}

static void begin_observation(operation_t *op)
{
    const call_t *call = &op->coll.call;
    const buffers_t *buffers = &op->coll.buffers;
    bool internal = op->coll.channel != NULL &&
                    (call_is_nested() ||
                     (!buffers->on_device && channel_why_uncounted(call) == REASON_SINGLE_INT));
    if (!internal && call->kind != KIND_BARRIER) {
        const char *name = call->comm->c_name;
        op->engine.observed = true;
        op->engine.observation = (observation_t){
            .kind = call->kind,
            .form = call->form,
            .bytes = MAX(side_bytes(&buffers->input.side), side_bytes(&buffers->output.side)),
            .communicator = name != NULL ? name : ""};
        onc_observer_begin(&coll_observer, &op->engine.observation);
    }
}

void operation_open(operation_t *op, const call_t *call, const buffers_t *buffers,
                    channel_t *channel)
{
    op->coll.call = *call;
    op->coll.buffers = *buffers;
    op->coll.channel = channel;
    op->coll.kept = NULL;
}

/* A call whose outcome this rank knows waits for earlier ones only if their order matters. */
static bool needs_ticket(const collective_t *coll)
{
    return coll->call.keeps_order ||
           (!coll->buffers.on_host && channel_why_uncounted(&coll->call) == REASON_NONE);
}

bool operation_begin(operation_t *op, concurrency_t concurrency, void (*serve)(ticket_t *ticket))
{
    collective_t *coll = &op->coll;
    coll->start = (start_t){0};
    op->engine = (engine_t){.alone = concurrency == CONCURRENCY_NONE,
                            .locks_early = concurrency != CONCURRENCY_LIKELY &&
                                           coll->call.form == FORM_BLOCKING};
    machine_enter(op, OP_QUEUED);
    if (observing) {
        begin_observation(op);
    }
    coll->start.has_ticket = coll->channel != NULL && needs_ticket(coll);
    if (coll->buffers.on_device) {
        CUresult result = buffers_find_gpus(&coll->buffers);
        op->engine.start_result = result == CUDA_SUCCESS ? stream_order_begin(op) : result;
    }
    if (coll->start.has_ticket) {
        atomic_store_explicit(&op->served, false, memory_order_relaxed);
        op->ticket.serve = serve;
        if (!call_queue_join(&coll->channel->queue, &op->ticket)) {
            return false;
        }
    } else if (coll->channel != NULL) {
        channel_skip(coll->channel, &coll->call);
    }
    atomic_store_explicit(&op->served, true, memory_order_relaxed);
    return true;
}

void operation_serve(ticket_t *ticket)
{
    operation_t *op = WORK_OF(ticket, operation_t, ticket);
    atomic_store_explicit(&op->served, true, memory_order_release);
}
