#include "runtime/ipc/handles.h"

#include "runtime/ipc/files.h"

#include <unistd.h>

/* What CUDA says about the piece of virtual memory, or the block of a pool, at an address. */
typedef struct {
    uint64_t handle_types, buffer_id;
    uint64_t base, size;
    uint64_t reservation, reserved_bytes;
    int device;
} backing_t;

static const CUmemAllocationHandleType by_file = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

static CUmemoryPool pools[EXPORTS]; /* of the exports that are from one */

static export_t *own_exports(void)
{
    return segment_own_if_any()->segment->exports;
}

static bool find_shareable(uintptr_t address, int device, backing_t *piece)
{
    *piece = (backing_t){0};
    CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,    CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,     CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&piece->handle_types, &piece->buffer_id,      &piece->base,  &piece->size,
                      &piece->reservation,  &piece->reserved_bytes, &piece->device};
    ONC_CUDA(cuPointerGetAttributes, sizeof values / sizeof *values, attributes, values, address);
    return (piece->handle_types & by_file) != 0 && piece->device == device;
}

bool handle_covers(onc_pointer_t *pointer, uintptr_t low, uintptr_t high)
{
    backing_t first;
    if (!find_shareable(low, pointer->device, &first) || low < pointer->base ||
        high > pointer->base + pointer->size) {
        return false;
    }
    if (pointer->pooled) {
        return true;
    }
    backing_t last = first;
    if (high > first.base + first.size && !find_shareable(high - 1, pointer->device, &last)) {
        return false;
    }
    pointer->base = first.base;
    pointer->size = last.base + last.size - first.base;
    return true;
}

bool export_was_freed(uint64_t base, uint64_t buffer_id)
{
    unsigned long long now_there = 0;
    CUresult result = pointer_attribute(base, CU_POINTER_ATTRIBUTE_BUFFER_ID, &now_there);
    return result != CUDA_ERROR_NOT_PERMITTED && now_there != buffer_id;
}

static CUresult keep_copy(export_t *export, int file)
{
    export->file = files_keep((int)(export - own_exports()), file);
    return export->file >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static CUresult keep_and_close(export_t *export, int file)
{
    CUresult result = keep_copy(export, file);
    close(file);
    return result;
}

CUresult handle_make_piece(export_t *export, uintptr_t base, int device, uint64_t *buffer_id)
{
    backing_t piece;
    if (!files_have_room() || !find_shareable(base, device, &piece) || piece.base != base) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    export->kind = EXPORT_PIECE;
    export->base = base;
    export->size = piece.size;
    export->reservation = (reservation_t){piece.reservation, piece.reserved_bytes};
    *buffer_id = piece.buffer_id;
    CUmemGenericAllocationHandle memory = 0;
    int file = -1;
    ONC_TRY(ONC_CUDA(cuMemRetainAllocationHandle, &memory, (void *)base));
    CUresult result = ONC_CUDA(cuMemExportToShareableHandle, &file, memory, by_file, 0);
    ONC_CUDA(cuMemRelease, memory);
    return result == CUDA_SUCCESS ? keep_and_close(export, file) : result;
}

/* A new pool may get the handle of a destroyed one, but not while that has an allocation. */
static const export_t *living_export_from(CUmemoryPool pool)
{
    for (int i = 0, end = files_end(); i < end; i++) {
        const export_t *export = &own_exports()[i];
        if (pools[i] == pool && !export_was_freed(export->base, export->buffer_id)) {
            return export;
        }
    }
    return NULL;
}

static CUresult export_pool(export_t *export, CUmemoryPool pool)
{
    int file = -1;
    ONC_TRY(ONC_CUDA(cuMemPoolExportToShareableHandle, &file, pool, by_file, 0));
    return keep_and_close(export, file);
}

static CUresult export_pooled(export_t *export, const onc_pointer_t *pointer)
{
    CUmemoryPool pool = NULL;
    ONC_TRY(files_have_room() ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
    ONC_TRY(pointer_attribute(pointer->base, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, (void *)&pool));
    const export_t *sibling = living_export_from(pool);
    export->pool_id = sibling != NULL ? sibling->pool_id : pointer->buffer_id;
    ONC_TRY(sibling != NULL ? keep_copy(export, sibling->file) : export_pool(export, pool));
    pools[export - own_exports()] = pool;
    CUresult result = ONC_CUDA(cuMemPoolExportPointer, &export->in_pool, pointer->base);
    if (result != CUDA_SUCCESS) {
        handle_drop(export);
    }
    return result;
}

CUresult handle_make(export_t *export, const onc_pointer_t *pointer)
{
    export->kind = pointer->pooled ? EXPORT_POOLED : EXPORT_PLAIN;
    export->base = pointer->base;
    export->size = pointer->size;
    return pointer->pooled ? export_pooled(export, pointer)
                           : ONC_CUDA(cuIpcGetMemHandle, &export->handle, pointer->base);
}

void handle_drop(export_t *export)
{
    if (export->kind == EXPORT_POOLED || export->kind == EXPORT_PIECE) {
        pools[export - own_exports()] = NULL;
        files_drop((int)(export - own_exports()));
    }
}
