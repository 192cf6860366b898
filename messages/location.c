#include "messages/location.h"

#include "runtime/cuda/idle.h"

enum {
    FEW_STRETCHES = 4,
    /* Host messages pay for each stretch that is asked about. */
    MOST_ASKED = 64
};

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

typedef struct {
    int stretches;
    bool found;
} search_t;

static bool seek_device(void *state, uintptr_t address, size_t bytes)
{
    (void)bytes;
    search_t *search = state;
    onc_pointer_t unused;
    search->found = onc_pointer_on_device((void *)address, &unused);
    return !search->found && ++search->stretches < MOST_ASKED;
}

bool touches_device(block_t block)
{
    search_t search = {0};
    if (onc_driver_started()) {
        onc_block_walk(block, seek_device, &search);
    }
    return search.found;
}

static bool count_few(void *stretches, uintptr_t address, size_t bytes)
{
    (void)address, (void)bytes;
    return ++*(int *)stretches <= FEW_STRETCHES;
}

bool has_few_stretches(block_t block)
{
    int stretches = 0;
    return onc_block_walk(block, count_few, &stretches);
}

send_reason_t reason_for(CUresult result, send_reason_t otherwise)
{
    if (result == CUDA_SUCCESS) {
        return REASON_NONE;
    }
    return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : otherwise;
}
