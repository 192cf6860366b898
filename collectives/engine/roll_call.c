/* The step that finds whether all ranks have device buffers, after calls on host buffers. */
#include "collectives/engine/steps.h"

#include "compat/coll.h"

static next_t go_to_host(operation_t *op, reason_t reason)
{
    op->coll.start.number = 0;
    op->engine.decision.reason = reason;
    return OP_FALL_BACK;
}

static next_t call_in_memory(operation_t *op)
{
    channel_t *channel = op->coll.channel;
    switch (roll_test(&channel->roll, op->coll.call.comm)) {
    case ROLL_ALL_ON_DEVICE:
        return OP_PROPOSE;
    case ROLL_SOME_ON_HOST:
        return go_to_host(op, channel->roll.tally != NULL ? REASON_HOST_MEMORY
                                                          : REASON_NO_SHARED_MEMORY);
    case ROLL_UNREADABLE:
        return collective_fail(&op->coll, "Reading another rank's shared memory",
                               "out of memory or of file descriptors");
    default:
        return STATUS_AGAIN;
    }
}

static next_t call_by_messages(operation_t *op)
{
    static const proposal_t on_device = {.flags = PROPOSAL_DEVICE};
    channel_t *channel = op->coll.channel;
    status_t status = collective_agree(&op->coll, op->machine.entering, &on_device);
    if (status != STATUS_DONE) {
        return status;
    }
    const proposal_t *all = agreement_result(&channel->agreement);
    if ((all->flags & PROPOSAL_HOST) == 0) {
        return OP_PROPOSE;
    }
    channel_note_agreement(channel, all);
    return go_to_host(op, decide(all).reason);
}

next_t step_call_roll(operation_t *op)
{
    return op->engine.roll_call == ROLL_CALL_IN_MEMORY ? call_in_memory(op) : call_by_messages(op);
}

/*
 * A sender whose block is shorter than our receive may not know of this roll call, and has gone on
 * to the modules below. A rank that sees a message from those goes there too, and its own messages
 * then release further ranks.
 */
next_t roll_call_check(operation_t *op)
{
    const call_t *call = &op->coll.call;
    if (op->engine.roll_call != ROLL_CALL_BY_MESSAGES ||
        !(call->form == FORM_BLOCKING ? compat_blocking_move_has_begun(call->comm)
                                      : compat_nbc_has_begun(call->comm, call->reserved_tag))) {
        return STATUS_AGAIN;
    }
    agreement_leave(&op->coll.channel->agreement);
    return go_to_host(op, REASON_NOT_AGREED);
}
