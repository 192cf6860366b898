/*
 * The size from which NCCL beats the host between nodes. It follows from the network and from the
 * ranks' placement, and never from a timing, so all ranks find the same in every run.
 */
#ifndef ONC_AGREE_CROSSOVER_H
#define ONC_AGREE_CROSSOVER_H

#include "collectives/agree/peers.h"
#include "collectives/call/pattern.h"

/* For the longest block of such a call among so many ranks. UINT64_MAX if NCCL never wins. */
uint64_t crossover_bytes(kind_t kind, int ranks, spread_t spread, bool ranks_share_gpus);

#endif
