#include "collectives/agree/node.h"

_Static_assert(MOST_RANKS_PER_GPU <= 32, "sets of ranks are words");

bool node_build(node_t *node, const team_t *by_gpu)
{
    static const place_t one_place[MOST_RANKS_PER_GPU];
    int own_rank = by_gpu->members[by_gpu->self];
    if (!team_build(&node->team, one_place, by_gpu->size, own_rank)) {
        return false;
    }
    node->team.most_neighbors = by_gpu->most_neighbors;
    node->state = NODE_UNCHECKED;
    /* On a single GPU each rank stands for one of its own, so that the same code runs. */
    bool poses = by_gpu->groups == 1;
    for (int rank = 0, groups = 0; rank < by_gpu->size; rank++) {
        int group = poses ? rank : by_gpu->group_of[rank];
        node->companions |= (uint32_t)(group == (poses ? own_rank : by_gpu->group)) << rank;
        if (group == groups) {
            node->launchers |= UINT32_C(1) << rank;
            groups++;
        }
    }
    return true;
}

void node_close(node_t *node)
{
    control_close(&node->control);
    team_free(&node->team);
    *node = (node_t){0};
}
