#include "collectives/agree/node.h"

_Static_assert(MOST_RANKS_PER_GPU <= 32, "a set of ranks is a uint32_t");

bool node_build(node_group_t *node, const team_t *by_gpu)
{
    static const place_t one_place[MOST_RANKS_PER_GPU];
    int own_rank = by_gpu->members[by_gpu->self];
    if (!team_build(&node->team, one_place, by_gpu->size, own_rank)) {
        return false;
    }
    node->team.most_neighbors = by_gpu->most_neighbors;
    node->state = NODE_UNCHECKED;
    /* With route=peer on one GPU, each rank acts as if it had a GPU of its own. */
    bool one_gpu = by_gpu->groups == 1;
    for (int rank = 0, groups = 0; rank < by_gpu->size; rank++) {
        int group = one_gpu ? rank : by_gpu->group_of[rank];
        node->ranks_on_own_gpu |= (uint32_t)(group == (one_gpu ? own_rank : by_gpu->group)) << rank;
        if (group == groups) {
            node->launchers |= UINT32_C(1) << rank;
            groups++;
        }
    }
    return true;
}

void node_close(node_group_t *node)
{
    control_close(&node->control);
    team_free(&node->team);
    *node = (node_group_t){0};
}
