#include "runtime/datatype/copier.h"

#include "runtime/datatype/survey.h"

#include <string.h>
#include <sys/param.h>

enum {
    SMALLEST_IN_ROWS = 4,
    SMALLEST_BY_COPY_ENGINE = 32 << 10
};

/*
 * The driver makes small copies to the device on the compute engine, and there processes that
 * share a GPU take turns, and a switch is slow. Copies with gaps always go to a copy engine,
 * so two of those, each of two quarters, stand in for one.
 */
static CUresult upload_in_rows(onc_stretch_t stretch, CUstream stream)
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
    CUresult result = ONC_CUDA(cuMemcpy2DAsync, &copy, stream);
    copy.srcDevice += stretch.bytes - pitch - copy.WidthInBytes;
    copy.dstDevice += stretch.bytes - pitch - copy.WidthInBytes;
    return result == CUDA_SUCCESS ? ONC_CUDA(cuMemcpy2DAsync, &copy, stream) : result;
}

static CUresult copy_stretch(onc_stretch_t stretch, direction_t direction, CUstream stream)
{
    if (stretch.bytes == 0) {
        return CUDA_SUCCESS;
    }
    if (direction == TO_PACKED) {
        return ONC_CUDA(cuMemcpyAsync, stretch.host, stretch.device, stretch.bytes, stream);
    }
    if (stretch.bytes >= SMALLEST_IN_ROWS && stretch.bytes < SMALLEST_BY_COPY_ENGINE &&
        upload_in_rows(stretch, stream) == CUDA_SUCCESS) {
        return CUDA_SUCCESS;
    }
    return ONC_CUDA(cuMemcpyAsync, stretch.device, stretch.host, stretch.bytes, stream);
}

static bool flush(onc_copier_t *copier)
{
    if (copier->result == CUDA_SUCCESS) {
        copier->result = copy_stretch(copier->pending, copier->direction,
                                      copier->packed->gpu->streams[copier->stream]);
    }
    copier->pending = (onc_stretch_t){.host = copier->pending.host + copier->pending.bytes};
    return copier->result == CUDA_SUCCESS;
}

/* Stretches that adjoin may still be in different allocations, and one copy cannot span those. */
static void add_stretch(onc_copier_t *copier, uintptr_t address, size_t bytes)
{
    onc_stretch_t *pending = &copier->pending;
    onc_pointer_t pointer;
    if (pending->device + pending->bytes != address ||
        !onc_pointer_on_device((const void *)address, &pointer) || pointer.base > pending->device) {
        flush(copier);
        pending->device = address;
    }
    pending->bytes += bytes;
}

static void copy_by_cpu(onc_copier_t *copier, void *own, size_t bytes)
{
    flush(copier);
    void *packed = (void *)copier->pending.host;
    memcpy(copier->direction == TO_PACKED ? packed : own,
           copier->direction == TO_PACKED ? own : packed, bytes);
    copier->pending.host += bytes;
}

/* The CPU also takes small managed pieces of a mixed type, which may have millions of them. */
static bool add_piece(void *state, uintptr_t address, size_t bytes)
{
    onc_copier_t *copier = state;
    const onc_region_t *region = &copier->region;
    bytes = MIN(bytes, copier->left);
    copier->left -= bytes;
    for (size_t found = 0; bytes > 0; address += found, bytes -= found) {
        found = onc_region_find(&copier->region, address, bytes);
        if (!region->on_device ||
            (copier->mixed && region->pointer.managed && found < SMALLEST_BY_COPY_ENGINE)) {
            copy_by_cpu(copier, (void *)address, found);
        } else {
            add_stretch(copier, address, found);
        }
    }
    return copier->result == CUDA_SUCCESS && copier->left > 0;
}

static bool is_beyond_kernels(const onc_gpu_t *gpu, block_t block)
{
    onc_survey_t survey = {0};
    onc_survey_add(&survey, block);
    return survey.on_host || survey.several_gpus || survey.first.device != gpu->device;
}

/* Ranks stage because kernels or memory are lacking, too, so it must work without them. */
static void add_typed_block(onc_copier_t *copier, block_t block)
{
    const pinned_t *packed = copier->packed;
    flush(copier);
    uint64_t place = packed->device_address + (copier->pending.host - (uintptr_t)packed->memory);
    if (packed->device_address != 0 &&
        onc_packing_enqueue(packed->gpu, copier->stream, block, 0, copier->left, place,
                            copier->direction) == CUDA_SUCCESS) {
        copier->pending.host += copier->left;
    } else {
        onc_block_walk(block, add_piece, copier);
    }
}

void onc_copier_open(onc_copier_t *copier, pinned_t *packed, direction_t direction,
                     onc_stream_t stream)
{
    *copier = (onc_copier_t){.packed = packed,
                             .direction = direction,
                             .stream = stream,
                             .pending.host = (CUdeviceptr)packed->memory};
    onc_pinned_pin(packed);
}

void onc_copier_add(onc_copier_t *copier, block_t block, size_t bytes, bool may_be_mixed)
{
    if (bytes == 0 || copier->result != CUDA_SUCCESS) {
        return;
    }
    copier->left = bytes;
    copier->mixed = may_be_mixed && is_beyond_kernels(copier->packed->gpu, block);
    if (copier->mixed) {
        onc_block_walk(block, add_piece, copier);
    } else if (!block_is_dense(block)) {
        add_typed_block(copier, block);
    } else {
        add_stretch(copier, block_start(block), bytes);
    }
}

void onc_copier_skip(onc_copier_t *copier, size_t bytes)
{
    flush(copier);
    copier->pending.host += bytes;
}

CUresult onc_copier_close(onc_copier_t *copier)
{
    flush(copier);
    return copier->result;
}
