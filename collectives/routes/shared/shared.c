/* The shared route: all ranks are on one GPU, and one of them launches one kernel for all. */
#include "collectives/routes/route.h"

#include "collectives/routes/common/direct.h"

DEFINE_ROUTE_STATE(direct_t)

static bool serves(const channel_t *channel)
{
    return channel->team.groups <= 1;
}

static status_t propose(collective_t *coll)
{
    direct_t *self = state_of(coll);
    self->route = ROUTE_SHARED;
    self->longest_led = UINT64_MAX;
    group_by_gpu(&self->group, coll);
    return direct_propose(coll);
}

const route_ops_t shared_route = {DIRECT_ROUTE, .id = ROUTE_SHARED, .forced_by = FORCE_SHARED,
                                  .serves = serves, .propose = propose};
