#include "collectives/call/pattern.h"

#define BOTH_EACH .sends_each = true, .receives_each = true
/* Ranks that no path of edges connects may give different sizes. */
#define NEIGHBORS .neighbors = true, .uneven = true

const pattern_t patterns[KIND_COUNT] = {
    [KIND_ALLREDUCE] = {.reduces = true},
    [KIND_REDUCE] = {.reduces = true, .to_root = true},
    [KIND_REDUCE_SCATTER] = {.reduces = true, .scatters_result = true},
    [KIND_REDUCE_SCATTER_BLOCK] = {.reduces = true, .scatters_result = true},
    [KIND_SCAN] = {.reduces = true, .scans = true},
    [KIND_EXSCAN] = {.reduces = true, .scans = true},
    [KIND_BCAST] = {.from_root = true},
    [KIND_ALLGATHER] = {.receives_each = true},
    [KIND_ALLGATHERV] = {.receives_each = true},
    [KIND_GATHER] = {.to_root = true, .receives_each = true},
    [KIND_GATHERV] = {.to_root = true, .receives_each = true, .uneven = true},
    [KIND_SCATTER] = {.from_root = true, .sends_each = true},
    [KIND_SCATTERV] = {.from_root = true, .sends_each = true, .uneven = true},
    [KIND_ALLTOALL] = {BOTH_EACH},
    [KIND_ALLTOALLV] = {BOTH_EACH, .uneven = true},
    [KIND_ALLTOALLW] = {BOTH_EACH, .uneven = true},
    [KIND_NEIGHBOR_ALLGATHER] = {.receives_each = true, NEIGHBORS},
    [KIND_NEIGHBOR_ALLGATHERV] = {.receives_each = true, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALL] = {BOTH_EACH, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALLV] = {BOTH_EACH, NEIGHBORS},
    [KIND_NEIGHBOR_ALLTOALLW] = {BOTH_EACH, NEIGHBORS},
    [KIND_REDUCE_LOCAL] = {.reduces = true},
};
