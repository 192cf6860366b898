/* While a collective waits: looks for failures here and elsewhere, and checks the time limits. */
#include "collectives/engine/steps.h"

#include "collectives/agree/channel.h"
#include "collectives/call/messages.h"
#include "compat/coll.h"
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

/*
 * A sender whose block is shorter than our receive may not know of this agreement, and has gone on
 * to the modules below. A rank that sees a message from those goes there too, and its own messages
 * then release further ranks. No rank ends a GPU route before all have left the agreement, so the
 * message is not of a later call.
 */
static bool others_have_gone_on(const operation_t *op)
{
    const call_t *call = &op->coll.call;
    return op->engine.admission.may_be_alone && !op->engine.agreed &&
           (call->form == FORM_BLOCKING ? compat_blocking_move_has_begun(call->comm)
                                        : compat_nbc_has_begun(call->comm, call->reserved_tag));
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
    if (op->machine.state == OP_AGREE && others_have_gone_on(op)) {
        agreement_leave(&coll->channel->agreement);
    }
    if (route != NULL && route->check != NULL && route->check(coll) == STATUS_FAILED) {
        return OP_FAIL;
    }
    return coll->buffers.on_device ? check_time_limits(op, now - op->engine.waiting_since)
                                   : STATUS_AGAIN;
}
