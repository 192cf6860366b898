/* What this rank can tell about a call on its own. */
#include "collectives/core/reduction.h"
#include "collectives/plan/steps.h"

#include <sys/param.h>

static uint64_t longest_block(const side_t *side)
{
    uint64_t longest = 0;
    for (int i = 0; i < (side->counts != NULL ? side->blocks : MIN(side->blocks, 1)); i++) {
        longest = MAX(longest, block_bytes(side_block(side, i)));
    }
    return longest;
}

static void describe_call(operation_t *op, ballot_t *ballot)
{
    const call_t *call = &op->call;
    op->reduction = (reduction_t){OPERATOR_COUNT, ELEMENT_COUNT};
    ballot->bytes = range_of(call->common_bytes);
    if (patterns[call->kind].reduces) {
        object(op, reduction_find(call->op, call->send.type, &op->reduction), NULL, NULL);
        ballot->longest = call->send.count * (uint64_t)type_extent(call->send.type);
    } else {
        ballot->longest =
            MAX(longest_block(&op->buffers.input.side), longest_block(&op->buffers.output.side));
    }
    /* coll/tuned weighs the receive counts by the send type, and ranks then differ in algorithm. */
    if (call->kind == KIND_ALLGATHERV && !call->in_place &&
        call->send.type->super.size != call->receive.type->super.size) {
        ballot->flags |= BALLOT_SHUN_HOST;
    }
    ballot->signature = range_of(signature_of(call->kind, call->root, op->reduction));
}

static void describe_memory(operation_t *op, ballot_t *ballot)
{
    const buffers_t *buffers = &op->buffers;
    ballot->flags |= buffers->on_device ? BALLOT_DEVICE : 0;
    ballot->flags |= buffers->on_host || op->run.gpu == NULL ? BALLOT_HOST : 0;
    ballot->flags |= buffers_out_of_range(buffers) ? BALLOT_OUT_OF_RANGE : 0;
    ballot->flags |= op->run.gpu != op->channel->gpu ? BALLOT_MOVED : 0;
    if (buffers->output.gpu != NULL && buffers->output.gpu != op->run.gpu) {
        object(op, REASON_TWO_DEVICES, NULL, NULL);
    }
}

static void describe_team(operation_t *op, ballot_t *ballot)
{
    const channel_t *channel = op->channel;
    ballot->flags |= channel->booth.complete ? 0 : BALLOT_NO_BOOTH;
    ballot->flags |= channel->team.member_count > 1 ? BALLOT_SHARES_GPU : 0;
    if (channel->gpu == NULL || channel->board.complete) {
        return;
    }
    ballot->flags |= BALLOT_NO_BOARD;
    if (channel->team.largest_group > MOST_RANKS_PER_GPU) {
        object(op, REASON_CROWDED, NULL, NULL);
    } else {
        object(op, REASON_NO_SHARED_MEMORY, "Setting up shared memory",
               "a segment could not be made, registered with CUDA or attached");
    }
}

void fill_ballot(operation_t *op)
{
    ballot_t *ballot = &op->run.post.ballot;
    memset(&op->run.post, 0, sizeof op->run.post);
    ballot->objector = ompi_comm_rank(op->call.comm);
    /* Every rank votes in the first call, before any could act on settings of its own. */
    if (op->run.number == 1) {
        ballot->settings = range_of(settings_fingerprint());
    }
    if (settings.route == FORCE_STAGED) {
        object(op, REASON_FORCED, NULL, NULL);
    }
    describe_call(op, ballot);
    describe_memory(op, ballot);
    describe_team(op, ballot);
}
