/* What this rank can tell about a call on its own, before the route adds its part. */
#include "collectives/engine/steps.h"

#include "collectives/agree/decision.h"
#include "collectives/agree/edges.h"
#include "compat/coll.h"
#include "compat/lifetime.h"
#include "compat/ulfm.h"
#include "runtime/kernels/arguments.h"

#include <sys/param.h>

/* From 1 to 65536, and unrelated from one pair of ranks to the next. */
static uint64_t weight_of(int from, int to)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (((uint64_t)from << 32) + (uint64_t)to + 1) * golden_ratio;
    return ((mixed ^ mixed >> 29) * golden_ratio >> 48) + 1;
}

/* A rank that keeps its own block in place has it on one side only. */
static uint64_t balance_of(const collective_t *coll)
{
    const call_t *call = &coll->call;
    const pattern_t *pattern = &patterns[call->kind];
    const side_t *input = &coll->buffers.input.side;
    const side_t *output = &coll->buffers.output.side;
    int self = ompi_comm_rank(call->comm);
    uint64_t balance = 0;
    for (int other = 0; other < ompi_comm_size(call->comm); other++) {
        if (other == self && (input->blocks == 0 || output->blocks == 0)) {
            continue;
        }
        if (pattern_connects(pattern, call->root, self, other)) {
            balance += weight_of(self, other) *
                       block_bytes(side_block(input, pattern->sends_each ? other : 0));
        }
        if (pattern_connects(pattern, call->root, other, self)) {
            balance -= weight_of(other, self) *
                       block_bytes(side_block(output, pattern->receives_each ? other : 0));
        }
    }
    return balance;
}

static void describe_blocks(const collective_t *coll, proposal_t *proposal)
{
    const pattern_t *pattern = &patterns[coll->call.kind];
    const side_t *input = &coll->buffers.input.side;
    const side_t *output = &coll->buffers.output.side;
    size_t sent = side_longest(input);
    size_t room = side_longest(output);
    proposal->longest = MAX(sent, room);
    proposal->balance = pattern->neighbors ? 0 : balance_of(coll);
    if (!pattern->uneven && coll->call.kind != KIND_ALLGATHERV) {
        proposal->bytes = (range_t){sent, output->blocks > 0 ? ~room : 0};
    }
}

static void describe_call(collective_t *coll, proposal_t *proposal)
{
    const call_t *call = &coll->call;
    coll->start.reduction = (reduction_t){.op = OPERATOR_COUNT, .element = ELEMENT_COUNT};
    if (patterns[call->kind].reduces) {
        proposal->bytes = range_of(call->common_bytes);
        collective_decline(coll, call_reduction(call, &coll->start.reduction), NULL, NULL);
        proposal->longest = call->send.count * (uint64_t)type_extent(call->send.type);
    } else {
        describe_blocks(coll, proposal);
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

static void describe_team(collective_t *coll, const route_ops_t *route, proposal_t *proposal)
{
    const channel_t *channel = coll->channel;
    proposal->flags |= channel->agreement.attached ? 0 : PROPOSAL_NO_SHM_AGREEMENT;
    proposal->flags |= channel->node.is_joined ? 0 : PROPOSAL_NODE_APART;
    proposal->flags |= channel->team.member_count > 1 ? PROPOSAL_SHARES_GPU : 0;
    if (patterns[coll->call.kind].neighbors && (route == NULL || !route->has_neighbor_calls ||
                                                channel->team.most_neighbors > MOST_NEIGHBORS)) {
        collective_decline(coll, REASON_COMMUNICATOR, NULL, NULL);
    }
    /* NCCL could serve until the peer route has been checked, but its sums have other bits. */
    if (channel->node.state == NODE_UNCHECKED && channel->node.next_check > coll->start.number &&
        patterns[coll->call.kind].reduces) {
        collective_decline(coll, REASON_GPU_BUSY, NULL, NULL);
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

/* A failure that ends the job needs no word with the other ranks, and neither does its end. */
static void describe_nodes(const collective_t *coll, proposal_t *proposal)
{
    const channel_t *channel = coll->channel;
    ompi_communicator_t *comm = coll->call.comm;
    if (channel_agrees_in_memory(channel)) {
        proposal->flags |= PROPOSAL_CONFIRM | PROPOSAL_UNASSERTED;
        return;
    }
    if (!compat_errors_end_job(comm) || compat_ulfm_is_on() || settings.fail_after > 0 ||
        !compat_ranks_finalize_together()) {
        proposal->flags |= PROPOSAL_CONFIRM;
    }
    if (coll->call.form == FORM_PERSISTENT || channel->team.member_count > 1 ||
        !assertion_is_made(comm)) {
        proposal->flags |= PROPOSAL_UNASSERTED;
    }
}

void fill_proposal(collective_t *coll, const route_ops_t *route)
{
    proposal_t *proposal = &coll->start.own;
    memset(proposal, 0, sizeof *proposal);
    proposal->reason_rank = ompi_comm_rank(coll->call.comm);
    if (settings.route == FORCE_STAGED) {
        collective_decline(coll, REASON_FORCED, NULL, NULL);
    }
    proposal->flags = coll->start.small ? PROPOSAL_SMALL : 0;
    describe_call(coll, proposal);
    describe_memory(coll, proposal);
    describe_team(coll, route, proposal);
    describe_nodes(coll, proposal);
}
