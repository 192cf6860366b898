#include "collectives/agree/crossover.h"

#include "collectives/call/settings.h"

#include <sys/param.h>

/* In a rank's fullest buffer. docs/performance.md has the reasons. */
enum {
    ON_RDMA = 64 << 10,
    ON_SOCKETS = 256 << 10,
    /* NCCL's rings are then no shorter than the host's, and each of their steps is slower. */
    ON_SOCKETS_IN_RINGS_OF_NODES = 2 << 20
};

static bool goes_by_sockets(spread_t spread)
{
    return settings.network == NETWORK_SOCKETS && spread > SPREAD_ONE_NODE;
}

uint64_t crossover_bytes(kind_t kind, int ranks, spread_t spread)
{
    const pattern_t *pattern = &patterns[kind];
    if (settings.network == NETWORK_TUNED) {
        return settings.nccl_min_bytes;
    }
    bool takes_ring = pattern->reduces || pattern_broadcasts(pattern);
    uint64_t total = !goes_by_sockets(spread)                       ? ON_RDMA
                     : takes_ring && spread == SPREAD_RANK_PER_NODE ? ON_SOCKETS_IN_RINGS_OF_NODES
                                                                    : ON_SOCKETS;
    uint64_t blocks = pattern->sends_each || pattern->receives_each ? (uint64_t)ranks : 1;
    return MAX(settings.nccl_min_bytes, total / blocks);
}

/* One thread of NCCL's would carry all of a GPU's bytes, and nothing is sent to two ranks. */
bool crossover_shuns_shared_gpus(kind_t kind, spread_t spread)
{
    return goes_by_sockets(spread) && patterns[kind].sends_each && patterns[kind].receives_each;
}
