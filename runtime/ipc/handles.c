#include "runtime/ipc/handles.h"

#include <fcntl.h>
#include <unistd.h>

/* A process often may have only 1,024 files open. */
enum {
    MAX_OPEN_FILES = 128
};

static const CUmemAllocationHandleType by_file = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

static struct {
    const export_t *export; /* NULL if the slot is free */
    CUmemoryPool pool;
} open_files[MAX_OPEN_FILES];

static CUmemoryPool pool_of(uintptr_t address)
{
    CUmemoryPool pool = NULL;
    pointer_attribute(address, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, (void *)&pool);
    return pool;
}

bool handle_covers(onc_pointer_t *pointer, uintptr_t low, uintptr_t high)
{
    uint64_t types = 0;
    uint64_t buffer_id = 0;
    uint64_t base = 0;
    uint64_t size = 0;
    CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES, CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    void *values[] = {&types, &buffer_id, &base, &size};
    ONC_CUDA(cuPointerGetAttributes, sizeof values / sizeof *values, attributes, values, low);
    if ((types & by_file) == 0 || buffer_id != pointer->buffer_id) {
        return false;
    }
    /* A pool's mapping holds many allocations, and a reservation many mappings. */
    if (pool_of(low) == NULL) {
        pointer->base = base;
        pointer->size = size;
    }
    return high <= pointer->base + pointer->size;
}

bool export_was_freed(uint64_t base, uint64_t buffer_id)
{
    unsigned long long now_there = 0;
    CUresult result = pointer_attribute(base, CU_POINTER_ATTRIBUTE_BUFFER_ID, &now_there);
    return result != CUDA_ERROR_NOT_PERMITTED && now_there != buffer_id;
}

static CUresult export_virtual(export_t *export, uintptr_t base)
{
    CUmemGenericAllocationHandle memory = 0;
    ONC_TRY(ONC_CUDA(cuMemRetainAllocationHandle, &memory, (void *)base));
    CUresult result = ONC_CUDA(cuMemExportToShareableHandle, &export->file, memory, by_file, 0);
    ONC_CUDA(cuMemRelease, memory);
    return result;
}

/* A new pool may get the handle of a destroyed one, but not while that has an allocation. */
static const export_t *living_export_from(CUmemoryPool pool)
{
    for (int i = 0; i < MAX_OPEN_FILES; i++) {
        const export_t *export = open_files[i].export;
        if (export != NULL && open_files[i].pool == pool &&
            !export_was_freed(export->base, export->buffer_id)) {
            return export;
        }
    }
    return NULL;
}

static CUresult export_pooled(export_t *export, const onc_pointer_t *pointer, CUmemoryPool pool)
{
    const export_t *sibling = living_export_from(pool);
    export->pool_id = sibling != NULL ? sibling->pool_id : pointer->buffer_id;
    if (sibling == NULL) {
        ONC_TRY(ONC_CUDA(cuMemPoolExportToShareableHandle, &export->file, pool, by_file, 0));
    } else if ((export->file = fcntl(sibling->file, F_DUPFD_CLOEXEC, 0)) < 0) {
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    CUresult result = ONC_CUDA(cuMemPoolExportPointer, &export->in_pool, pointer->base);
    if (result != CUDA_SUCCESS) {
        close(export->file);
    }
    return result;
}

static int slot_of(const export_t *export)
{
    int slot = 0;
    while (slot < MAX_OPEN_FILES && open_files[slot].export != export) {
        slot++;
    }
    return slot;
}

CUresult handle_make(export_t *export, const onc_pointer_t *pointer)
{
    if (pointer->context != NULL) {
        export->kind = EXPORT_PLAIN;
        return ONC_CUDA(cuIpcGetMemHandle, &export->handle, pointer->base);
    }
    int slot = slot_of(NULL);
    if (slot == MAX_OPEN_FILES) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUmemoryPool pool = pool_of(pointer->base);
    export->kind = pool != NULL ? EXPORT_POOLED : EXPORT_VIRTUAL;
    CUresult result =
        pool != NULL ? export_pooled(export, pointer, pool) : export_virtual(export, pointer->base);
    open_files[slot].export = result == CUDA_SUCCESS ? export : NULL;
    open_files[slot].pool = pool;
    return result;
}

void handle_drop(export_t *export)
{
    if (export->kind != EXPORT_PLAIN) {
        open_files[slot_of(export)].export = NULL;
        close(export->file);
    }
}
