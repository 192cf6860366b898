#include "collectives/routes/staged/mirror.h"

#include "runtime/transfer/host_copy.h"

#include <limits.h>
#include <stdlib.h>

enum {
    SPREAD_ALIGNMENT = 64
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

int mirror_open(mirror_t *mirror, const side_t *device, onc_gpu_t *gpu, bool for_op)
{
    *mirror = (mirror_t){.device = *device, .host = *device};
    if (gpu == NULL) {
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
