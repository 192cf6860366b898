#include "collectives/routes/staged/mirror.h"

#include "runtime/transfer/host_copy.h"

#include <limits.h>
#include <stdlib.h>

enum {
    SPREAD_ALIGNMENT = 64,
    /* The bus carries gaps this many times as fast as the CPU spreads short pieces of data. */
    MOST_SPAN_PER_BYTE = 16
};

static bool is_packed(ompi_datatype_t *type)
{
    return type->super.size == 0 ||
           (type->super.true_lb == 0 && ompi_datatype_is_contiguous_memory_layout(type, 2) != 0);
}

/* Of the same size, with its data in one piece from `offset`. NULL if out of memory. */
static ompi_datatype_t *packed_type(ompi_datatype_t *type, size_t offset)
{
    if (type->super.size == 0 || (offset == 0 && is_packed(type))) {
        return type;
    }
    ompi_datatype_t *packed = ompi_datatype_create(2);
    if (packed != NULL) {
        ompi_datatype_add(packed, MPI_BYTE, type->super.size, (ptrdiff_t)offset, 1);
        ompi_datatype_commit(&packed);
    }
    return packed;
}

static void free_packed_type(ompi_datatype_t *packed, const ompi_datatype_t *original)
{
    if (packed != NULL && packed != original) {
        ompi_datatype_destroy(&packed);
    }
}

static int list_packed_blocks(mirror_t *mirror)
{
    const side_t *device = &mirror->device;
    size_t blocks = (size_t)device->blocks;
    mirror->arrays = calloc(blocks, sizeof(void *) + sizeof(MPI_Aint) + sizeof(int));
    if (mirror->arrays == NULL) {
        return MPI_ERR_NO_MEM;
    }
    ompi_datatype_t **types = mirror->arrays;
    MPI_Aint *wide = (MPI_Aint *)(types + blocks);
    int *narrow = (int *)(wide + blocks);
    bool is_wide = device->displacements.wide;
    mirror->host.displacements.entries = is_wide ? (void *)wide : narrow;
    mirror->host.types = device->types != NULL ? types : NULL;
    size_t place = 0;
    for (int i = 0; i < device->blocks; i++) {
        block_t block = side_block(device, i);
        bool overflows = !is_wide && place > INT_MAX;
        if (overflows && block.count > 0 && device->types == NULL) {
            return MPI_ERR_COUNT;
        }
        /* What an int cannot hold goes into the block's type. */
        size_t in_type = overflows ? place : 0;
        wide[i] = (MPI_Aint)place;
        narrow[i] = (int)(place - in_type);
        place += device->types != NULL ? block_bytes(block) : block.count;
        types[i] = device->types != NULL ? packed_type(block.type, in_type) : NULL;
        if (device->types != NULL && types[i] == NULL) {
            return MPI_ERR_NO_MEM;
        }
    }
    return MPI_SUCCESS;
}

static int allocate_spread(mirror_t *mirror)
{
    bounds_t bounds = onc_block_bounds((block_t){0, mirror->device.count, mirror->device.type});
    mirror->spread = malloc(bounds.high - bounds.low + 2 * (size_t)SPREAD_ALIGNMENT);
    uintptr_t base = (uintptr_t)mirror->spread - bounds.low;
    mirror->host.buffer = (const void *)(base + -base % SPREAD_ALIGNMENT);
    return mirror->spread != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/* The copy engine brings the gaps down too, and a kernel takes the data alone back up. */
static bool open_with_gaps(mirror_t *mirror, onc_gpu_t *gpu)
{
    block_t block = side_block(&mirror->device, 0);
    bounds_t bounds = onc_block_bounds(block);
    size_t shift = bounds.low % SPREAD_ALIGNMENT;
    size_t span = bounds.high - bounds.low;
    onc_pointer_t pointer;
    strided_t layout;
    if (mirror->device.blocks == 0 || span / MOST_SPAN_PER_BYTE >= block_bytes(block) ||
        !onc_pointer_on_device((const void *)bounds.low, &pointer) || pointer.managed ||
        bounds.high > pointer.base + pointer.size) {
        return false;
    }
    ONC_IN_CONTEXT(gpu);
    pinned_t *pinned = onc_pinned_take(gpu, shift + span);
    if (pinned == NULL || onc_pinned_pin(pinned) != CUDA_SUCCESS ||
        onc_transfer_load_kernels(gpu) != CUDA_SUCCESS ||
        onc_packing_describe(gpu, block, 0, &layout) != CUDA_SUCCESS) {
        onc_pinned_give_back(pinned);
        return false;
    }
    mirror->packed = pinned;
    mirror->has_gaps = true;
    mirror->host.buffer = (void *)((uintptr_t)pinned->memory + shift + block.base - bounds.low);
    return true;
}

onc_transfer_t mirror_transfer_with_gaps(const mirror_t *mirror, size_t count,
                                         direction_t direction)
{
    pinned_t *pinned = mirror->packed;
    block_t device = {(uintptr_t)mirror->device.buffer, count, mirror->device.type};
    uintptr_t offset = (uintptr_t)mirror->host.buffer - (uintptr_t)pinned->memory;
    if (direction == TO_PACKED) {
        bounds_t bounds = onc_block_bounds(device);
        return host_transfer(pinned->gpu, end_at(bounds.low, ONC_DEVICE),
                             end_in_pinned(pinned, offset + bounds.low - device.base),
                             bounds.high - bounds.low, TO_PACKED);
    }
    block_t mapped = {pinned->device_address + offset, count, device.type};
    return (onc_transfer_t){.gpu = pinned->gpu,
                            .from = end_of_block(mapped, ONC_DEVICE),
                            .to = end_of_block(device, ONC_DEVICE),
                            .bytes = block_bytes(device)};
}

int mirror_open(mirror_t *mirror, const side_t *device, onc_gpu_t *gpu, bool for_op)
{
    *mirror = (mirror_t){.device = *device, .host = *device};
    if (gpu == NULL || (for_op && !is_packed(device->type) && open_with_gaps(mirror, gpu))) {
        return MPI_SUCCESS;
    }
    mirror->packed = onc_pinned_take(gpu, side_bytes(device));
    if (mirror->packed == NULL) {
        return MPI_ERR_NO_MEM;
    }
    mirror->host.buffer = mirror->packed->memory;
    if (for_op) {
        return is_packed(device->type) ? MPI_SUCCESS : allocate_spread(mirror);
    }
    if (device->types == NULL) {
        mirror->host.type = packed_type(device->type, 0);
        if (mirror->host.type == NULL) {
            return MPI_ERR_NO_MEM;
        }
    }
    return side_is_listed(device) ? list_packed_blocks(mirror) : MPI_SUCCESS;
}

void mirror_close(mirror_t *mirror)
{
    if (mirror->packed == NULL) {
        return;
    }
    for (int i = 0; mirror->host.types != NULL && i < mirror->host.blocks; i++) {
        free_packed_type(mirror->host.types[i], mirror->device.types[i]);
    }
    free_packed_type(mirror->host.type, mirror->device.type);
    free(mirror->arrays);
    free(mirror->spread);
    onc_pinned_give_back(mirror->packed);
    mirror->packed = NULL;
}

void mirror_convert(const mirror_t *mirror, size_t count, direction_t direction)
{
    if (mirror->spread != NULL) {
        block_t spread = {(uintptr_t)mirror->host.buffer, count, mirror->host.type};
        onc_cpu_copy(spread, block_bytes(spread), mirror->packed->memory, direction);
    }
}
