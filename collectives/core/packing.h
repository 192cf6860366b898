/* Packs and unpacks derived datatypes in device memory, from a layout cached on each type. */
#ifndef ONC_CORE_PACKING_H
#define ONC_CORE_PACKING_H

#include "collectives/core/side.h"
#include "common/gpu.h"

typedef enum {
    TO_PACKED,
    FROM_PACKED
} direction_t;

/* Queues a kernel for bytes [first, first + bytes) of the block. The GPU's context is current. */
CUresult packing_enqueue(onc_gpu_t *gpu, onc_stream_t stream, block_t block, uint64_t first,
                         uint64_t bytes, uint64_t packed, direction_t direction);

void packing_stop(void);

#endif
