/* The step that finds whether all ranks have device buffers, after calls on host buffers. */
#include "collectives/engine/steps.h"

static next_t go_to_host(operation_t *op, reason_t reason)
{
    op->coll.start.number = 0;
    op->engine.decision.reason = reason;
    return OP_FALL_BACK;
}

next_t step_call_roll(operation_t *op)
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
