/* Where a message's data lies. */
#ifndef ONC_MESSAGES_LOCATION_H
#define ONC_MESSAGES_LOCATION_H

#include "runtime/cuda/gpu.h"
#include "runtime/datatype/block.h"
#include "runtime/observe/send_reasons.h"

typedef struct {
    block_t block;
    size_t bytes; /* that are moved, from its start */
    bounds_t bounds;
    bool dense;
    onc_pointer_t pointer;
    onc_gpu_t *gpu;
} location_t;

/* False unless those bytes are all in one device allocation, which a kernel can then work on. */
bool locate(block_t block, size_t bytes, location_t *location);

/* Whether any of the block's first stretches is on a device; for absolute addresses. */
bool touches_device(block_t block);

/* Whether it has so few stretches that a copy for each beats a kernel. */
bool has_few_stretches(block_t block);

/* Waits for none of the application's work, and returns when the copy has finished. */
CUresult copy_to_host(onc_gpu_t *gpu, void *to, uint64_t from, size_t bytes);

send_reason_t reason_for(CUresult result, send_reason_t otherwise);

#endif
