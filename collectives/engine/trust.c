/* The step that takes the place of an agreement, where all ranks assert device memory. */
#include "collectives/engine/steps.h"

#include "collectives/engine/selection.h"

bool trust_is_possible(const collective_t *coll)
{
    const channel_t *channel = coll->channel;
    if (!channel->assertion.is_shared || coll->call.form != FORM_BLOCKING || coll->start.small) {
        return false;
    }
    const route_ops_t *route = select_route(channel, &settings, NULL);
    return route->needs_no_agreement != NULL && route->needs_no_agreement(&coll->call) &&
           assertion_is_made(coll->call.comm);
}

void trust_note_agreement(const operation_t *op)
{
    const collective_t *coll = &op->coll;
    const route_ops_t *route = op->engine.route;
    channel_t *channel = coll->channel;
    uint64_t flags = coll->start.all.flags;
    if ((flags & PROPOSAL_HOST) != 0) {
        return;
    }
    if ((flags & (PROPOSAL_UNASSERTED | PROPOSAL_MOVED)) != 0) {
        assertion_end(&channel->assertion);
    } else if (op->engine.decision.action == ACTION_GPU && route->needs_no_agreement != NULL &&
               !channel_agrees_in_memory(channel)) {
        assertion_share(&channel->assertion, flags & PROPOSAL_CONFIRM, channel->team.leaders);
    }
}

static const char *obstacle_in(const proposal_t *own)
{
    if ((own->flags & PROPOSAL_MOVED) != 0) {
        return "its buffers are on another GPU than before, or the device has been reset";
    }
    if ((own->flags & PROPOSAL_OUT_OF_RANGE) != 0) {
        return "a buffer runs past the end of its allocation";
    }
    /* All ranks remember these two, and will agree to stage the call. */
    bool is_known = own->reason == REASON_NCCL_FAILED || own->reason == REASON_NCCL_REFUSED;
    return own->reason != REASON_NONE && !is_known ? reasons[own->reason].text : NULL;
}

/*
 * Blocking calls of one thread come in the same order on all ranks. The lock stays reserved, so
 * that a request which a late rank is waiting for goes to the host in the end.
 */
next_t step_trust(operation_t *op)
{
    collective_t *coll = &op->coll;
    start_t *start = &coll->start;
    const char *obstacle = obstacle_in(&start->own);
    if (obstacle != NULL) {
        return collective_fail(coll, "Going by mpi_assert_memory_alloc_kinds", obstacle);
    }
    launch_lock_reserve(&start->lock, 0, coll->channel->id);
    if (!start->lock.held) {
        return STATUS_AGAIN;
    }
    start->all = start->own;
    op->engine.route->locked(coll, &start->all);
    /* What is kept under the lock is alike on all ranks, so they all find that set-up is due. */
    if (start->all.reason != REASON_NONE || start->all.resource_id.most == 0 ||
        (start->all.flags & PROPOSAL_PENDING) != 0) {
        start->trusts = false;
        return OP_AGREE;
    }
    start->all.flags &= ~(uint64_t)PROPOSAL_CONFIRM;
    start->all.flags |= coll->channel->assertion.flags;
    op->engine.agreed = true;
    op->engine.reported_route = op->engine.route->id;
    return OP_PREPARE;
}
