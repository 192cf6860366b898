/*
 * A communicator's ranks on a node, as one group across its GPUs. That is for the peer route if
 * there is one node, and for staging by node if there are several.
 */
#ifndef ONC_AGREE_NODE_H
#define ONC_AGREE_NODE_H

#include "collectives/agree/control_block.h"
#include "collectives/agree/team.h"
#include "runtime/kernels/arguments.h"

/* All ranks change it together. */
typedef enum {
    NODE_CLOSED,
    NODE_UNCHECKED, /* the ranks are on one node, but their GPUs may not reach each other */
    NODE_OPEN       /* they do, and every call begins in the node's control block */
} node_state_t;

/* Starts out zeroed. */
typedef struct {
    node_state_t state;
    uint64_t next_check; /* the number of the call from which the check is due */
    bool is_joined;      /* with several nodes: as far as this rank knows, NVLink joins its own */
    bool needs_nvlink;   /* to open; otherwise any peer access will do */
    CUuuid gpus[MOST_RANKS_PER_GPU]; /* by rank */
    team_t team;
    control_t control;
    /* A bit for each rank: the lowest on every GPU, and all that are on this rank's. */
    uint32_t launchers, ranks_on_own_gpu;
} node_group_t;

/* Makes it NODE_UNCHECKED, given the ranks' groups by GPU. False if out of memory. */
bool node_build(node_group_t *node, const team_t *by_gpu);
void node_close(node_group_t *node);

#endif
