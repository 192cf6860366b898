/* Device memory of our own, allocated when first needed. Only one call may use it at a time. */
#ifndef ONC_RUNTIME_MEMORY_SCRATCH_H
#define ONC_RUNTIME_MEMORY_SCRATCH_H

#include "runtime/cuda/gpu.h"

/* Each is a third of the limit on scratch. */
typedef enum {
    SCRATCH_INPUT,
    SCRATCH_OUTPUT,
    SCRATCH_PARTIALS, /* results on their way between GPUs */
    SCRATCH_COUNT
} scratch_t;

ONC_EXPORT CUresult onc_scratch_get(onc_gpu_t *gpu, scratch_t which, uint64_t *address);

/* The size of one of `parts` equal parts of a scratch buffer: a multiple of 16, possibly 0. */
ONC_EXPORT uint64_t onc_scratch_share(int parts);

#endif
