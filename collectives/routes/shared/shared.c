/* The shared route: all ranks are on one GPU, and one of them launches one kernel for all. */
#include "collectives/routes/route.h"

#include "collectives/routes/common/direct.h"

DEFINE_ROUTE_STATE(direct_t)

enum {
    BYTES_IN_A_LAUNCH_TIME = 32 << 20 /* of the GPU's memory */
};

static bool serves(const channel_t *channel)
{
    return channel->team.groups <= 1;
}

/*
 * If every rank reads the others' inputs and writes its own output, no result passes through
 * scratch. That saves a launch, but each rank that gets a reduction's result reads all inputs.
 */
static bool is_quicker_pulled(const collective_t *coll)
{
    const proposal_t *all = &coll->start.all;
    const pattern_t *pattern = &patterns[coll->call.kind];
    uint64_t ranks = (uint64_t)coll->channel->team.size;
    return (all->flags & PROPOSAL_SLOW_SCRATCH) == 0 &&
           (!pattern->reduces || all->longest <= BYTES_IN_A_LAUNCH_TIME / (ranks * ranks));
}

static status_t propose(collective_t *coll)
{
    direct_t *self = state_of(coll);
    self->route = ROUTE_SHARED;
    self->longest_led = UINT64_MAX;
    group_by_gpu(&self->group, coll);
    /* A full agreement follows a round that has told all ranks who needs scratch. */
    if (!coll->start.leader_decides && (coll->start.all.flags & PROPOSAL_UNEXPORTABLE) != 0) {
        group_t *group = &self->group;
        coll->start.own.flags |= PROPOSAL_UNEXPORTABLE; /* though it may now need no scratch */
        group->pulls = is_quicker_pulled(coll);
        group->fixed_leader = !group->pulls;
        group->launchers =
            group->pulls ? (uint32_t)((UINT64_C(1) << group->control->count) - 1) : 0;
    }
    return direct_propose(coll);
}

const route_ops_t shared_route = {DIRECT_ROUTE, .id = ROUTE_SHARED, .forced_by = FORCE_SHARED,
                                  .serves = serves, .propose = propose};
