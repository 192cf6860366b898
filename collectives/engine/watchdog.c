/* While a collective waits: looks for failures here and elsewhere, and checks the time limits. */
#include "collectives/engine/steps.h"

#include "collectives/agree/channel.h"
#include "collectives/call/messages.h"
#include "compat/ulfm.h"
#include "runtime/util/clock.h"

static const uint64_t check_interval = 5 * MILLISECOND;

static next_t check_time_limits(operation_t *op, uint64_t waited)
{
    static atomic_bool warned;
    /* OP_FAIL prints this before the thread does anything else. */
    static _Thread_local char description[512];
    collective_t *coll = &op->coll;
    /* In OP_COMMIT, other ranks may already count on this one to enter the modules below. */
    if (time_limit_has_passed(settings.fail_after, waited) && op->machine.state != OP_COMMIT) {
        describe_absentees(coll->channel, op->engine.agreed, description, sizeof description);
        collective_fail(coll, "Waiting longer than coll_nccl_fail_after", description);
        return OP_FAIL;
    }
    if (time_limit_has_passed(settings.warn_after, waited) && !warned &&
        describe_absentees(coll->channel, op->engine.agreed, description, sizeof description) &&
        !atomic_exchange(&warned, true)) {
        say("long wait", patterns[coll->call.kind].name, call_communicator_name(&coll->call),
            settings.warn_after, ompi_comm_rank(coll->call.comm), description);
    }
    return STATUS_AGAIN;
}

/* An earlier call failed on a rank, which will not join this one but stage it on its own. */
static next_t withdraw(operation_t *op)
{
    agreement_cancel(&op->coll.channel->agreement);
    op->coll.start.number = 0;
    op->coll.start.all = (proposal_t){0};
    op->engine.decision = (decision_t){.action = ACTION_HOST, .reason = REASON_BROKEN};
    return OP_FALL_BACK;
}

next_t watchdog_check(operation_t *op)
{
    collective_t *coll = &op->coll;
    const route_ops_t *route = op->engine.route;
    uint64_t now = clock_now();
    if (op->engine.waiting_since == 0) {
        op->engine.waiting_since = now;
        op->engine.next_check = now + check_interval;
    }
    if (now < op->engine.next_check) {
        return STATUS_AGAIN;
    }
    op->engine.next_check = now + check_interval;
    if (compat_ulfm_error(coll->call.comm) != MPI_SUCCESS) {
        return OP_ABORT;
    }
    channel_hear_failures(coll->channel);
    uint64_t last_call = coll->channel->last_call;
    if (last_call != 0 && last_call <= coll->start.number) {
        return last_call == coll->start.number ? OP_ABORT : withdraw(op);
    }
    if (op->machine.state == OP_CALL_ROLL && roll_call_check(op) == OP_FALL_BACK) {
        return OP_FALL_BACK;
    }
    if (route != NULL && route->check != NULL && route->check(coll) == STATUS_FAILED) {
        return OP_FAIL;
    }
    return coll->buffers.on_device ? check_time_limits(op, now - op->engine.waiting_since)
                                   : STATUS_AGAIN;
}
