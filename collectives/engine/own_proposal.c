#include "collectives/engine/own_proposal.h"

#include "collectives/agree/decision.h"
#include "collectives/agree/edges.h"
#include "runtime/kernels/arguments.h"

#include <sys/param.h>

static void describe_call(collective_t *coll, proposal_t *proposal)
{
    const call_t *call = &coll->call;
    coll->start.reduction = (reduction_t){OPERATOR_COUNT, ELEMENT_COUNT};
    proposal->bytes = range_of(call->common_bytes);
    if (patterns[call->kind].reduces) {
        collective_decline(coll, call_reduction(call, &coll->start.reduction), NULL, NULL);
        proposal->longest = call->send.count * (uint64_t)type_extent(call->send.type);
    } else {
        proposal->longest =
            MAX(side_longest(&coll->buffers.input.side), side_longest(&coll->buffers.output.side));
    }
    /* coll/tuned weighs the receive counts by the send type, and ranks then differ in algorithm. */
    if (call->kind == KIND_ALLGATHERV && !call->in_place &&
        call->send.type->super.size != call->receive.type->super.size) {
        proposal->flags |= PROPOSAL_AVOID_HOST;
    }
    proposal->signature = range_of(signature_of(call->kind, call->root, coll->start.reduction));
}

static void describe_memory(collective_t *coll, proposal_t *proposal)
{
    const buffers_t *buffers = &coll->buffers;
    proposal->flags |= buffers->on_device ? PROPOSAL_DEVICE : 0;
    proposal->flags |= buffers_out_of_range(buffers) ? PROPOSAL_OUT_OF_RANGE : 0;
    proposal->flags |= coll->start.gpu != coll->channel->gpu ? PROPOSAL_MOVED : 0;
    if (buffers->overlap == OVERLAP_OTHER) {
        proposal->flags |= PROPOSAL_OVERLAP;
        collective_decline(coll, REASON_OVERLAP, NULL, NULL);
    }
    if (buffers->output.gpu != NULL && buffers->output.gpu != coll->start.gpu) {
        collective_decline(coll, REASON_TWO_DEVICES, NULL, NULL);
    }
}

static void describe_team(collective_t *coll, bool by_peer, proposal_t *proposal)
{
    const channel_t *channel = coll->channel;
    proposal->flags |= channel->agreement.shm.attached ? 0 : PROPOSAL_NO_SHM_AGREEMENT;
    proposal->flags |= channel->team.member_count > 1 ? PROPOSAL_SHARES_GPU : 0;
    if (patterns[coll->call.kind].neighbors &&
        ((channel->team.groups > 1 && !by_peer) || channel->team.most_neighbors > MOST_NEIGHBORS ||
         settings.route == FORCE_NCCL)) {
        collective_decline(coll, REASON_COMMUNICATOR, NULL, NULL);
    }
    if (channel->gpu == NULL || channel->control.attached) {
        return;
    }
    proposal->flags |= PROPOSAL_NO_CONTROL_BLOCK;
    if (channel->team.largest_group > MOST_RANKS_PER_GPU) {
        collective_decline(coll, REASON_CROWDED, NULL, NULL);
    } else {
        collective_decline(coll, REASON_NO_SHARED_MEMORY, "Setting up shared memory",
                           "a segment could not be made, registered with CUDA or attached");
    }
}

void fill_proposal(collective_t *coll, bool by_peer)
{
    proposal_t *proposal = &coll->start.own;
    memset(proposal, 0, sizeof *proposal);
    proposal->reason_rank = ompi_comm_rank(coll->call.comm);
    if (settings.route == FORCE_STAGED) {
        collective_decline(coll, REASON_FORCED, NULL, NULL);
    }
    describe_call(coll, proposal);
    describe_memory(coll, proposal);
    describe_team(coll, by_peer, proposal);
}
