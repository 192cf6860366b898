/* Peers' allocations, mapped into this process and kept for later calls. */
#ifndef ONC_SHARED_MAPPINGS_H
#define ONC_SHARED_MAPPINGS_H

#include "collectives/shared/segment.h"

typedef struct mapping mapping_t;

/* Adding `*shift` to one of the peer's addresses in that allocation gives ours. */
CUresult mapping_acquire(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping,
                         uint64_t *shift);

/* Then unmaps the least recently used until coll_nccl_mapped_limit is kept. */
void mappings_release(mapping_t **mappings, int count);

/* Unmaps all that is not in use. */
void mappings_flush(void);

/* Unmaps what its owner has withdrawn. */
void mappings_reap(void);

void mappings_stop(void);

#endif
