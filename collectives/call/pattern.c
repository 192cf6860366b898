#include "collectives/call/pattern.h"

#define BOTH_EACH .sends_each = true, .receives_each = true
/* Ranks that no path of edges connects may give different sizes. */
#define NEIGHBORS .neighbors = true, .uneven = true

const pattern_t patterns[KIND_COUNT] = {
    [KIND_ALLREDUCE] = {"Allreduce", .reduces = true},
    [KIND_REDUCE] = {"Reduce", .reduces = true, .to_root = true},
    [KIND_REDUCE_SCATTER] = {"Reduce_scatter", .reduces = true, .scatters_result = true},
    [KIND_REDUCE_SCATTER_BLOCK] = {"Reduce_scatter_block", .reduces = true,
                                   .scatters_result = true},
    [KIND_SCAN] = {"Scan", .reduces = true, .scans = true},
    [KIND_EXSCAN] = {"Exscan", .reduces = true, .scans = true},
    [KIND_BCAST] = {"Bcast", .from_root = true},
    [KIND_ALLGATHER] = {"Allgather", .receives_each = true},
    [KIND_ALLGATHERV] = {"Allgatherv", .receives_each = true},
    [KIND_GATHER] = {"Gather", .to_root = true, .receives_each = true},
    [KIND_GATHERV] = {"Gatherv", .to_root = true, .receives_each = true, .uneven = true},
    [KIND_SCATTER] = {"Scatter", .from_root = true, .sends_each = true},
    [KIND_SCATTERV] = {"Scatterv", .from_root = true, .sends_each = true, .uneven = true},
    [KIND_ALLTOALL] = {"Alltoall", BOTH_EACH},
    [KIND_ALLTOALLV] = {"Alltoallv", BOTH_EACH, .uneven = true},
    [KIND_ALLTOALLW] = {"Alltoallw", BOTH_EACH, .uneven = true},
    [KIND_NEIGHBOR_ALLGATHER] = {"Neighbor_allgather", .receives_each = true, NEIGHBORS},
    [KIND_NEIGHBOR_ALLGATHERV] = {"Neighbor_allgatherv", .receives_each = true, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALL] = {"Neighbor_alltoall", BOTH_EACH, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALLV] = {"Neighbor_alltoallv", BOTH_EACH, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALLW] = {"Neighbor_alltoallw", BOTH_EACH, NEIGHBORS},
    [KIND_BARRIER] = {.name = "Barrier"},
    [KIND_REDUCE_LOCAL] = {"Reduce_local", .reduces = true},
};
