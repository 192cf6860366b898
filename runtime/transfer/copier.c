#include "runtime/transfer/copier.h"

#include "runtime/cuda/managed.h"

#include <string.h>
#include <sys/param.h>

enum {
    SMALLEST_IN_ROWS = 4,
    SMALLEST_BY_COPY_ENGINE = 32 << 10
};

/*
 * The driver makes small copies to the device on the compute engine, where they may queue behind a
 * stalled kernel, or wait for a slow switch between processes. Copies with gaps always go to a copy
 * engine, so two of those, each of two quarters, stand in for one.
 */
static CUresult upload_in_rows(const copier_t *copier)
{
    size_t pitch = copier->bytes / 2;
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = copier->host,
                          .srcPitch = pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = copier->device,
                          .dstPitch = pitch,
                          .WidthInBytes = (copier->bytes - pitch + 1) / 2,
                          .Height = 2};
    CUresult result = ONC_CUDA(cuMemcpy2DAsync, &copy, copier->stream);
    copy.srcDevice += copier->bytes - pitch - copy.WidthInBytes;
    copy.dstDevice += copier->bytes - pitch - copy.WidthInBytes;
    return result == CUDA_SUCCESS ? ONC_CUDA(cuMemcpy2DAsync, &copy, copier->stream) : result;
}

static void copy(copier_t *copier, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (copier->result == CUDA_SUCCESS && bytes > 0) {
        copier->result = ONC_CUDA(cuMemcpyAsync, to, from, bytes, copier->stream);
    }
}

static void flush(copier_t *copier)
{
    size_t bytes = copier->bytes;
    copier->has_queued |= bytes > 0;
    if (copier->direction == TO_PACKED) {
        copy(copier, copier->host, copier->device, bytes);
    } else if (!copier->avoids_compute_engine || bytes < SMALLEST_IN_ROWS ||
               bytes >= SMALLEST_BY_COPY_ENGINE || upload_in_rows(copier) != CUDA_SUCCESS) {
        copy(copier, copier->device, copier->host, bytes);
    }
    copier->host += bytes;
    copier->bytes = 0;
}

/* Stretches that adjoin may still be in different allocations, and one copy cannot span those. */
static void add_stretch(copier_t *copier, uintptr_t address, size_t bytes)
{
    onc_pointer_t pointer;
    if (copier->bytes == 0 || copier->device + copier->bytes != address ||
        !onc_pointer_on_device((const void *)address, &pointer) || pointer.base > copier->device) {
        flush(copier);
        copier->device = address;
    }
    copier->bytes += bytes;
}

static void copy_by_cpu(copier_t *copier, void *own, size_t bytes)
{
    flush(copier);
    void *packed = (void *)copier->host;
    memcpy(copier->direction == TO_PACKED ? packed : own,
           copier->direction == TO_PACKED ? own : packed, bytes);
    copier->host += bytes;
}

/* The CPU also takes small managed pieces of a mixed type, which may have millions of them. */
static bool add_piece(void *state, uintptr_t address, size_t bytes)
{
    copier_t *copier = state;
    const onc_region_t *region = &copier->region;
    size_t skipped = MIN(bytes, copier->skipped);
    copier->skipped -= skipped;
    address += skipped;
    bytes = MIN(bytes - skipped, copier->left);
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

void copier_add(copier_t *copier, const onc_end_t *end, size_t first, size_t bytes,
                pinned_t *pinned, size_t offset, direction_t direction)
{
    CUdeviceptr host = (uintptr_t)pinned->memory + offset;
    if (pinned != copier->pinned || direction != copier->direction ||
        host != copier->host + copier->bytes) {
        flush(copier);
        onc_pinned_pin(pinned);
        copier->pinned = pinned;
        copier->direction = direction;
        copier->host = host;
    }
    if (end->block.type == NULL) {
        uintptr_t address = end->data.base + end->data.first + first;
        if (end->memory == ONC_MANAGED && copier->may_use_cpu &&
            onc_managed_is_on_host(address, bytes)) {
            copy_by_cpu(copier, (void *)address, bytes);
        } else {
            add_stretch(copier, address, bytes);
        }
        return;
    }
    copier->skipped = end->data.first + first;
    copier->left = bytes;
    copier->mixed = end->memory == ONC_MIXED;
    onc_block_walk(end->block, add_piece, copier);
}

void copier_add_column(copier_t *copier, uint64_t device, pinned_t *pinned, size_t offset,
                       column_t column, direction_t direction)
{
    CUdeviceptr host = (uintptr_t)pinned->memory + offset;
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = direction == TO_PACKED ? device : host,
                                .srcPitch = column.pitch,
                                .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .dstDevice = direction == TO_PACKED ? host : device,
                                .dstPitch = column.pitch,
                                .WidthInBytes = column.width,
                                .Height = column.height};
    flush(copier);
    onc_pinned_pin(pinned);
    copier->has_queued = true;
    if (copier->result == CUDA_SUCCESS) {
        copier->result = ONC_CUDA(cuMemcpy2DAsync, &copy, copier->stream);
    }
}

void copier_add_within_gpu(copier_t *copier, uint64_t to, uint64_t from, size_t bytes)
{
    copier->has_queued = true;
    copy(copier, to, from, bytes);
}

CUresult copier_finish(copier_t *copier)
{
    flush(copier);
    return copier->result;
}
