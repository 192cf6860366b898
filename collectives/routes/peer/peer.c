#include "collectives/routes/peer/peer.h"

#include "collectives/routes/common/direct.h"

DEFINE_ROUTE_STATE(direct_t)

/* NCCL has no neighbourhood collectives. */
static uint64_t longest_taken(const collective_t *coll)
{
    return settings.route == FORCE_PEER || patterns[coll->call.kind].neighbors
               ? UINT64_MAX
               : settings.peer_max_bytes;
}

/* Slices cost an agreement and more launches, which pays once one link would have much to carry. */
static uint64_t shortest_sliced(const collective_t *coll)
{
    const pattern_t *pattern = &patterns[coll->call.kind];
    const team_t *team = &coll->channel->team;
    int blocks = pattern->neighbors                              ? team->most_neighbors
                 : pattern->sends_each || pattern->receives_each ? team->size
                                                                 : 1;
    return MAX(1, settings.peer_slice_bytes / (uint64_t)MAX(1, blocks * (team->size - 1)));
}

/* NCCL works on memory that cannot be mapped, where our kernels would need copies through scratch.
 */
bool peer_gives_way(const collective_t *coll)
{
    const proposal_t *all = &coll->start.all;
    return all->longest > longest_taken(coll) ||
           (settings.route != FORCE_PEER && (all->flags & PROPOSAL_UNEXPORTABLE) != 0);
}

static status_t propose(collective_t *coll)
{
    direct_t *self = state_of(coll);
    uint64_t sliced = shortest_sliced(coll);
    self->route = ROUTE_PEER;
    self->longest_led = MIN(longest_taken(coll), sliced - 1);
    group_by_node(&self->group, coll);
    /* A full agreement follows a round that has told all ranks the longest block. */
    if (!coll->start.leader_decides && coll->start.all.longest >= sliced) {
        self->group.launchers = coll->channel->node.launchers;
    }
    return direct_propose(coll);
}

const route_ops_t peer_route = {DIRECT_ROUTE, .id = ROUTE_PEER, .propose = propose};
