#include "collectives/staged/transfer.h"

enum {
    SMALLEST_IN_ROWS = 4,
    SMALLEST_BY_COPY_ENGINE = 32 << 10
};

typedef struct {
    CUdeviceptr device, host;
    size_t bytes;
} stretch_t;

/*
 * The driver makes small copies to the device on the compute engine, and there processes that
 * share a GPU take turns, at over 100 us a switch. Copies with gaps always go to a copy engine,
 * so two of those, each of two quarters, stand in for one.
 */
static CUresult upload_in_rows(stretch_t stretch, CUstream stream)
{
    size_t pitch = stretch.bytes / 2;
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = stretch.host,
                          .srcPitch = pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = stretch.device,
                          .dstPitch = pitch,
                          .WidthInBytes = (stretch.bytes - pitch + 1) / 2,
                          .Height = 2};
    CUresult result = onc_cuda.cuMemcpy2DAsync(&copy, stream);
    copy.srcDevice += stretch.bytes - pitch - copy.WidthInBytes;
    copy.dstDevice += stretch.bytes - pitch - copy.WidthInBytes;
    return result == CUDA_SUCCESS ? onc_cuda.cuMemcpy2DAsync(&copy, stream) : result;
}

static CUresult copy_stretch(stretch_t stretch, direction_t direction, CUstream stream)
{
    if (stretch.bytes == 0) {
        return CUDA_SUCCESS;
    }
    if (direction == TO_PACKED) {
        return onc_cuda.cuMemcpyAsync(stretch.host, stretch.device, stretch.bytes, stream);
    }
    if (stretch.bytes >= SMALLEST_IN_ROWS && stretch.bytes < SMALLEST_BY_COPY_ENGINE &&
        upload_in_rows(stretch, stream) == CUDA_SUCCESS) {
        return CUDA_SUCCESS;
    }
    return onc_cuda.cuMemcpyAsync(stretch.device, stretch.host, stretch.bytes, stream);
}

/* Blocks that adjoin may still be in different allocations, and one copy cannot span those. */
static bool continues(stretch_t stretch, block_t block)
{
    onc_pointer_t pointer;
    return stretch.bytes > 0 && stretch.device + stretch.bytes == block_start(block) &&
           onc_pointer_on_device((const void *)block_start(block), &pointer) &&
           pointer.base <= stretch.device;
}

static CUresult copy_blocks(const side_t *side, pinned_t *packed, direction_t direction,
                            onc_stream_t which)
{
    CUstream stream = packed->gpu->streams[which];
    CUresult pinning = pinned_pin(packed);
    CUresult result = CUDA_SUCCESS;
    stretch_t stretch = {0};
    size_t place = 0;
    for (int i = 0; result == CUDA_SUCCESS && i < side->blocks; i++) {
        block_t block = side_block(side, i);
        size_t bytes = block_bytes(block);
        if (bytes == 0) {
            continue;
        }
        if (block_is_dense(block) && continues(stretch, block)) {
            stretch.bytes += bytes;
        } else if (block_is_dense(block)) {
            result = copy_stretch(stretch, direction, stream);
            stretch = (stretch_t){block_start(block), (CUdeviceptr)packed->memory + place, bytes};
        } else {
            result = pinning != CUDA_SUCCESS ? pinning : copy_stretch(stretch, direction, stream);
            stretch.bytes = 0;
            if (result == CUDA_SUCCESS) {
                result = packing_enqueue(packed->gpu, which, block, 0, bytes,
                                         packed->device_address + place, direction);
            }
        }
        place += bytes;
    }
    return result == CUDA_SUCCESS ? copy_stretch(stretch, direction, stream) : result;
}

CUresult transfer_start(const side_t *side, pinned_t *packed, direction_t direction,
                        marker_t *marker)
{
    onc_stream_t which = direction == TO_PACKED ? ONC_STREAM_KERNELS : ONC_STREAM_DRAIN;
    CUstream stream = packed->gpu->streams[which];
    side_t joined = side_joined(side);
    bool switched = onc_gpu_enter(packed->gpu);
    CUresult result = copy_blocks(&joined, packed, direction, which);
    result = result == CUDA_SUCCESS ? marker_set(marker, packed->gpu, stream) : result;
    if (result != CUDA_SUCCESS) {
        /* What was queued must not outlive the call. */
        onc_cuda.cuStreamSynchronize(stream);
    }
    onc_gpu_leave(switched);
    return result;
}
