#include "collectives/agree/crossover.h"

#include "collectives/call/settings.h"

#include <sys/param.h>

/* In a rank's fullest buffer. docs/performance.md has the reasons. */
enum {
    ON_RDMA = 64 << 10,
    ON_SOCKETS = 256 << 10,
    /* NCCL's rings are then no shorter than the host's, and each of their steps is slower. */
    ON_SOCKETS_IN_RINGS_OF_NODES = 2 << 20,
    /* In each block. The host sends a shorter one at once, and NCCL pays more for each peer. */
    ON_SOCKETS_TO_EACH_PEER = 64 << 10
};

uint64_t crossover_bytes(kind_t kind, int ranks, spread_t spread, bool ranks_share_gpus)
{
    const pattern_t *pattern = &patterns[kind];
    if (settings.is_tuned) {
        return settings.nccl_min_bytes;
    }
    bool on_sockets = settings.on_sockets && spread != SPREAD_ONE_NODE;
    if (on_sockets && pattern->sends_each && pattern->receives_each) {
        /* One thread of NCCL's would carry all of a GPU's bytes, and they are no fewer for that. */
        return ranks_share_gpus ? UINT64_MAX : MAX(ON_SOCKETS_TO_EACH_PEER, ON_SOCKETS / ranks);
    }
    bool takes_ring = pattern->reduces || pattern_broadcasts(pattern);
    uint64_t total = !on_sockets                                    ? ON_RDMA
                     : takes_ring && spread == SPREAD_RANK_PER_NODE ? ON_SOCKETS_IN_RINGS_OF_NODES
                                                                    : ON_SOCKETS;
    uint64_t blocks = pattern->sends_each || pattern->receives_each ? (uint64_t)ranks : 1;
    return MAX(settings.nccl_min_bytes, total / blocks);
}
