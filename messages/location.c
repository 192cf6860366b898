#include "messages/location.h"

#include "runtime/cuda/idle.h"

bool locate(block_t block, size_t bytes, location_t *location)
{
    *location = (location_t){.block = block, .bytes = bytes, .dense = block_is_dense(block)};
    bounds_t bounds = location->dense ? (bounds_t){block_start(block), block_start(block) + bytes}
                                      : onc_block_bounds(block);
    location->bounds = bounds;
    onc_pointer_t *pointer = &location->pointer;
    return onc_pointer_on_device((void *)bounds.low, pointer) &&
           bounds.high <= pointer->base + pointer->size &&
           onc_gpu_of(pointer, &location->gpu) == CUDA_SUCCESS;
}

send_reason_t reason_for(CUresult result, send_reason_t otherwise)
{
    if (result == CUDA_SUCCESS) {
        return REASON_NONE;
    }
    return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : otherwise;
}
