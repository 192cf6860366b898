#include "collectives/staged/transfer.h"

#include "collectives/staged/express.h"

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

typedef struct {
    direction_t direction;
    CUstream stream;
    stretch_t pending; /* its end on the host is where the next data goes */
    CUresult result;
} copier_t;

static bool flush(copier_t *copier)
{
    if (copier->result == CUDA_SUCCESS) {
        copier->result = copy_stretch(copier->pending, copier->direction, copier->stream);
    }
    copier->pending = (stretch_t){.host = copier->pending.host + copier->pending.bytes};
    return copier->result == CUDA_SUCCESS;
}

/* Stretches that adjoin may still be in different allocations, and one copy cannot span those. */
static bool add_stretch(void *state, uintptr_t address, size_t bytes)
{
    copier_t *copier = state;
    stretch_t *pending = &copier->pending;
    onc_pointer_t pointer;
    if (pending->device + pending->bytes != address ||
        !onc_pointer_on_device((const void *)address, &pointer) || pointer.base > pending->device) {
        flush(copier);
        pending->device = address;
    }
    pending->bytes += bytes;
    return copier->result == CUDA_SUCCESS;
}

/* Ranks stage because kernels or memory are lacking, too, so it must work without them. */
static void add_typed_block(copier_t *copier, block_t block, const pinned_t *packed,
                            onc_stream_t stream)
{
    flush(copier);
    uint64_t place = packed->device_address + (copier->pending.host - (uintptr_t)packed->memory);
    if (packed->device_address != 0 &&
        packing_enqueue(packed->gpu, stream, block, 0, block_bytes(block), place,
                        copier->direction) == CUDA_SUCCESS) {
        copier->pending.host += block_bytes(block);
    } else {
        block_walk(block, add_stretch, copier);
    }
}

static CUresult copy_blocks(const side_t *side, pinned_t *packed, direction_t direction,
                            onc_stream_t stream)
{
    copier_t copier = {.direction = direction,
                       .stream = packed->gpu->streams[stream],
                       .pending.host = (CUdeviceptr)packed->memory};
    pinned_pin(packed);
    for (int i = 0; copier.result == CUDA_SUCCESS && i < side->blocks; i++) {
        block_t block = side_block(side, i);
        if (side_lacks(side, i)) {
            flush(&copier);
            copier.pending.host += block_bytes(block);
        } else if (!block_is_dense(block)) {
            add_typed_block(&copier, block, packed, stream);
        } else if (block_bytes(block) > 0) {
            add_stretch(&copier, block_start(block), block_bytes(block));
        }
    }
    flush(&copier);
    return copier.result;
}

CUresult transfer_start(const side_t *side, pinned_t *packed, direction_t direction,
                        bool may_use_kernel, marker_t *marker)
{
    onc_stream_t which = direction == TO_PACKED ? ONC_STREAM_KERNELS : ONC_STREAM_DRAIN;
    CUstream stream = packed->gpu->streams[which];
    side_t joined = side_joined(side);
    bool switched = onc_gpu_enter(packed->gpu);
    CUresult result = CUDA_SUCCESS;
    /* A kernel that cannot be launched leaves the work to the copy engine. */
    if (!may_use_kernel || !express_fits(&joined, packed) ||
        express_start(&joined, packed, direction, which, marker) != CUDA_SUCCESS) {
        result = copy_blocks(&joined, packed, direction, which);
        result = result == CUDA_SUCCESS ? marker_set(marker, packed->gpu, stream) : result;
    }
    if (result != CUDA_SUCCESS) {
        /* What was queued must not outlive the call. */
        onc_cuda.cuStreamSynchronize(stream);
    }
    onc_gpu_leave(switched);
    return result;
}
