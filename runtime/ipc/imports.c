#include "runtime/ipc/imports.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

/* CUDA gives a process one handle for a pool, however often it imports that. */
typedef struct imported_pool {
    LIST_ENTRY(imported_pool) link;
    const peer_t *peer;
    uint64_t id;
    const onc_gpu_t *gpu;
    CUmemoryPool handle;
    int users;
} pool_t;

/* Addresses of ours for all of a peer's reservation, where its pieces are mapped as needed. */
typedef struct address_mirror {
    LIST_ENTRY(address_mirror) link;
    const peer_t *peer;
    reservation_t theirs;
    const onc_gpu_t *gpu;
    CUdeviceptr base;
    int users;
} address_mirror_t;

static const CUmemAllocationHandleType by_file = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_POOLS);
static LIST_HEAD(, imported_pool) pools;
static LIST_HEAD(, address_mirror) mirrors;

static CUmemAccessDesc access_from(const onc_gpu_t *gpu)
{
    return (CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->device},
                             .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static CUresult map_virtual(const onc_gpu_t *gpu, CUmemGenericAllocationHandle memory,
                            const imported_t *imported)
{
    ONC_TRY(ONC_CUDA(cuMemMap, imported->address, imported->size, 0, memory, 0));
    CUmemAccessDesc access = access_from(gpu);
    CUresult result = ONC_CUDA(cuMemSetAccess, imported->address, imported->size, &access, 1);
    if (result != CUDA_SUCCESS) {
        ONC_CUDA(cuMemUnmap, imported->address, imported->size);
    }
    return result;
}

static CUresult take_mirror(const onc_gpu_t *gpu, const peer_t *peer, reservation_t theirs,
                            address_mirror_t **taken)
{
    ONC_LOCKED(&lock);
    address_mirror_t *mirror = LIST_FIRST(&mirrors);
    while (mirror != NULL && (mirror->peer != peer || mirror->gpu != gpu ||
                              memcmp(&mirror->theirs, &theirs, sizeof theirs) != 0)) {
        mirror = LIST_NEXT(mirror, link);
    }
    if (mirror == NULL) {
        CUdeviceptr base = 0;
        ONC_TRY(ONC_CUDA(cuMemAddressReserve, &base, theirs.size, 0, 0, 0));
        if ((mirror = malloc(sizeof *mirror)) == NULL) {
            ONC_CUDA(cuMemAddressFree, base, theirs.size);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        *mirror = (address_mirror_t){.peer = peer, .theirs = theirs, .gpu = gpu, .base = base};
        LIST_INSERT_HEAD(&mirrors, mirror, link);
    }
    mirror->users++;
    *taken = mirror;
    return CUDA_SUCCESS;
}

static void release_mirror(address_mirror_t *mirror)
{
    ONC_LOCKED(&lock);
    if (--mirror->users == 0) {
        ONC_CUDA(cuMemAddressFree, mirror->base, mirror->theirs.size);
        LIST_REMOVE(mirror, link);
        free(mirror);
    }
}

static CUresult open_piece(const onc_gpu_t *gpu, const peer_t *peer, const export_t *export,
                           int file, imported_t *imported)
{
    CUmemGenericAllocationHandle memory = 0;
    ONC_TRY(ONC_CUDA(cuMemImportFromShareableHandle, &memory, (void *)(intptr_t)file, by_file));
    CUresult result = take_mirror(gpu, peer, export->reservation, &imported->mirror);
    if (result == CUDA_SUCCESS) {
        imported->address = imported->mirror->base + (export->base - export->reservation.base);
        if ((result = map_virtual(gpu, memory, imported)) != CUDA_SUCCESS) {
            release_mirror(imported->mirror);
        }
    }
    ONC_CUDA(cuMemRelease, memory);
    return result;
}

/* This function and the next two need the lock. */
static void release_pool(pool_t *pool)
{
    if (--pool->users == 0) {
        if (pool->handle != NULL) {
            ONC_CUDA(cuMemPoolDestroy, pool->handle);
        }
        LIST_REMOVE(pool, link);
        free(pool);
    }
}

static pool_t *take_pool(const onc_gpu_t *gpu, const peer_t *peer, uint64_t id)
{
    pool_t *pool = LIST_FIRST(&pools);
    while (pool != NULL && (pool->peer != peer || pool->id != id)) {
        pool = LIST_NEXT(pool, link);
    }
    if (pool == NULL && (pool = malloc(sizeof *pool)) != NULL) {
        *pool = (pool_t){.peer = peer, .id = id, .gpu = gpu};
        LIST_INSERT_HEAD(&pools, pool, link);
    }
    if (pool != NULL) {
        pool->users++;
    }
    return pool;
}

/* An allocation that is imported twice has one address, which the first free ends for both. */
static CUresult open_pooled(const onc_gpu_t *gpu, int file, CUmemPoolPtrExportData in_pool,
                            imported_t *imported)
{
    pool_t *pool = imported->pool;
    if (pool->gpu != gpu) {
        return CUDA_ERROR_ALREADY_MAPPED;
    }
    if (pool->handle == NULL) {
        CUmemAccessDesc access = access_from(gpu);
        CUmemoryPool handle = NULL;
        ONC_TRY(ONC_CUDA(cuMemPoolImportFromShareableHandle, &handle, (void *)(intptr_t)file,
                         by_file, 0));
        pool->handle = handle;
        ONC_TRY(ONC_CUDA(cuMemPoolSetAccess, handle, &access, 1));
    }
    return ONC_CUDA(cuMemPoolImportPointer, &imported->address, pool->handle, &in_pool);
}

static CUresult open_by_file(const onc_gpu_t *gpu, const peer_t *peer, const export_t *export,
                             imported_t *imported)
{
    int file = segment_borrow_file(peer, export->file);
    if (file < 0) {
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    if (export->kind == EXPORT_PIECE) {
        result = open_piece(gpu, peer, export, file, imported);
    } else {
        ONC_LOCKED(&lock);
        imported->pool = take_pool(gpu, peer, export->pool_id);
        if (imported->pool != NULL) {
            result = open_pooled(gpu, file, export->in_pool, imported);
            if (result != CUDA_SUCCESS) {
                release_pool(imported->pool);
            }
        }
    }
    close(file);
    return result;
}

CUresult import_open(onc_gpu_t *gpu, const peer_t *peer, const export_t *export,
                     imported_t *imported)
{
    *imported = (imported_t){.kind = export->kind, .size = export->size};
    if (memcmp(&export->gpu, &gpu->uuid, sizeof gpu->uuid) != 0 && onc_segment_own() != NULL) {
        peer->segment->spans_gpus = onc_segment_own()->segment->spans_gpus = true;
    }
    ONC_IN_CONTEXT(gpu);
    /*
     * Kernels reach another GPU only once peer access is enabled, which this flag does where the
     * pair allows it (CUDA Driver API, cuIpcOpenMemHandle and cuCtxEnablePeerAccess).
     */
    CUresult result = export->kind == EXPORT_PLAIN
                          ? ONC_CUDA(cuIpcOpenMemHandle, &imported->address, export->handle,
                                     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
                          : open_by_file(gpu, peer, export, imported);
    /* From now on the owner copies such memory through its scratch instead of exporting it. */
    if (result != CUDA_SUCCESS && export->kind != EXPORT_PLAIN) {
        peer->segment->cannot_share_files = true;
    }
    return result;
}

void import_close(onc_gpu_t *gpu, const imported_t *imported)
{
    bool alive = onc_gpu_alive(gpu);
    bool switched = alive && onc_gpu_enter(gpu);
    if (imported->kind == EXPORT_PIECE) {
        ONC_CUDA(cuMemUnmap, imported->address, imported->size);
        release_mirror(imported->mirror);
    } else if (imported->kind == EXPORT_POOLED) {
        ONC_CUDA(cuMemFree, imported->address);
        ONC_LOCKED(&lock);
        release_pool(imported->pool);
    } else if (alive) {
        ONC_CUDA(cuIpcCloseMemHandle, imported->address);
    }
    onc_gpu_leave(switched);
}
