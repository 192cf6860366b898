#include "messages/location.h"

#include "runtime/cuda/idle.h"
#include "runtime/datatype/survey.h"
#include "runtime/transfer/transfer.h"

typedef struct {
    uint64_t epoch;
    onc_pointer_t pointer;
    onc_gpu_t *gpu;
    bool was_on_host; /* so the next is likely to be too, which is quicker to ask */
} allocation_t;

static _Atomic uint64_t epoch = 1;

static void find_bounds(block_t block, location_t *location)
{
    location->dense = block_is_dense(block);
    location->bounds = location->dense
                           ? (bounds_t){block_start(block), block_start(block) + block_bytes(block)}
                           : onc_block_bounds(block);
}

bool locate(block_t block, location_t *location)
{
    if (!onc_block_on_device(block, &location->pointer)) {
        return false;
    }
    location->failure = onc_gpu_of(&location->pointer, &location->gpu);
    location->gpu = location->failure == CUDA_SUCCESS ? location->gpu : NULL;
    find_bounds(block, location);
    return true;
}

bool locate_message(block_t block, bool is_send, location_t *location)
{
    static _Thread_local allocation_t latest[2];
    allocation_t *last = &latest[is_send];
    uint64_t now = epoch;
    if (last->epoch == now && block_start(block) - last->pointer.base < last->pointer.size &&
        block_bytes(block) > 0) {
        location->pointer = last->pointer;
        location->gpu = last->gpu;
        location->failure = CUDA_SUCCESS;
        find_bounds(block, location);
        return true;
    }
    if (block_bytes(block) == 0 || !onc_driver_started() ||
        (last->was_on_host && block.base != (uintptr_t)MPI_BOTTOM &&
         onc_pointer_is_plainly_on_host((const void *)block_start(block)))) {
        return false;
    }
    bool on_device = locate(block, location);
    last->was_on_host = !on_device && !last->was_on_host;
    if (!on_device) {
        return false;
    }
    /* The range of virtual memory is a reservation, whose parts may be anywhere. */
    if ((location->pointer.exportable || location->pointer.pooled) && location->gpu != NULL) {
        *last = (allocation_t){now, location->pointer, location->gpu, false};
    }
    return true;
}

void locations_forget(void)
{
    if (opal_using_threads()) {
        epoch++;
    } else {
        atomic_store_explicit(&epoch, epoch + 1, memory_order_relaxed);
    }
}

CUresult location_describe(const location_t *location, block_t block, onc_end_t *end)
{
    *end = end_at(location->bounds.low, location_memory(location));
    if (location->dense) {
        return CUDA_SUCCESS;
    }
    ONC_TRY(onc_module_is_loaded(location->gpu) ? CUDA_SUCCESS
                                                : onc_transfer_load_kernels(location->gpu));
    ONC_IN_CONTEXT(location->gpu);
    return onc_packing_describe(location->gpu, block, 0, &end->data);
}

send_reason_t reason_for(CUresult result, send_reason_t otherwise)
{
    if (result == CUDA_SUCCESS) {
        return REASON_NONE;
    }
    return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : otherwise;
}
