/* Device memory of our own, allocated when first needed. Using it takes the turn (turn.h). */
#ifndef ONC_CORE_SCRATCH_H
#define ONC_CORE_SCRATCH_H

#include "common/gpu.h"

/* Each is a third of coll_nccl_scratch_size. */
typedef enum {
    SCRATCH_INPUT,
    SCRATCH_OUTPUT,
    SCRATCH_PARTIALS, /* results on their way between GPUs */
    SCRATCH_COUNT
} scratch_t;

CUresult scratch_get(onc_gpu_t *gpu, scratch_t which, uint64_t *address);

/* The size of each of `parts` equal parts of one scratch: whole vectors, possibly none. */
uint64_t scratch_share(int parts);

#endif
