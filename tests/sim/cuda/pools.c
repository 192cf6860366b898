/* Pools of the program's own, and sharing them. A pool's file stands only for its identity. */
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct CUmemPoolHandle_st {
    CUmemoryPool next;
    int file; /* -1 unless it can be exported */
    ino_t identity;
    bool imported;
    uint32_t devices_with_access;
};

typedef struct {
    uint64_t pool, base, size, inode;
    pid_t owner;
    int descriptor;
} shared_pointer_t;

static_assert(sizeof(shared_pointer_t) <= sizeof(CUmemPoolPtrExportData), "it is stored there");

static CUmemoryPool pools;

static CUmemoryPool *place_of(CUmemoryPool pool)
{
    CUmemoryPool *place = &pools;
    while (*place && *place != pool) {
        place = &(*place)->next;
    }
    return place;
}

static ino_t identity_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? status.st_ino : 0;
}

static CUmemoryPool add_pool(struct CUmemPoolHandle_st wanted)
{
    wanted.next = pools;
    pools = onc_sim_calloc(sizeof wanted);
    *pools = wanted;
    return pools;
}

bool sim_pool_is_shareable(CUmemoryPool pool)
{
    return *place_of(pool) && pool->file >= 0;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    ENTER(NEEDS_INIT);
    TRY(sim_check_device(properties->location.id));
    const bool shareable = properties->handleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    const int file = shareable ? memfd_create("simulated-pool", MFD_CLOEXEC) : -1;
    *pool = add_pool((struct CUmemPoolHandle_st){.file = file, .identity = identity_of(file)});
    return CUDA_SUCCESS;
}

/* With an address of 0, any of the pool's allocations. */
static region_t *allocation_of(CUmemoryPool pool, uint64_t owners_base)
{
    region_t *region = NULL;
    while ((region = sim_region_after(region)) &&
           (region->pool != pool || (owners_base && region->owners_base != owners_base))) {
    }
    return region;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER(NEEDS_INIT);
    CUmemoryPool *place = place_of(pool);
    REQUIRE_VALUE(*place && !(pool->imported && allocation_of(pool, 0)));
    *place = pool->next;
    if (pool->file >= 0) {
        close(pool->file);
    }
    free(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream handle)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(*place_of(pool) && !pool->imported);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    TRY(sim_allocate(REGION_POOL, stream.context, bytes, address));
    sim_region_at(*address)->pool = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportToShareableHandle(void *file, CUmemoryPool pool,
                                          CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(sim_pool_is_shareable(pool) && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                  flags == 0);
    *(int *)file = fcntl(pool->file, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool, void *file,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    const ino_t identity = identity_of((int)(intptr_t)file);
    REQUIRE_VALUE(identity != 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    for (*pool = pools; *pool && (*pool)->identity != identity;) {
        *pool = (*pool)->next;
    }
    if (!*pool) {
        *pool = add_pool(
            (struct CUmemPoolHandle_st){.file = -1, .identity = identity, .imported = true});
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(*place_of(pool));
    for (size_t i = 0; i < count; i++) {
        TRY(sim_check_device(access[i].location.id));
        pool->devices_with_access |= 1U << access[i].location.id;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *exported, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const region_t *region = sim_region_at(address);
    REQUIRE_VALUE(region && region->base == address && sim_pool_is_shareable(region->pool));
    const storage_t *storage = region->mappings->storage;
    const shared_pointer_t pointer = {region->pool->identity, address,  region->size,
                                      storage->inode,         getpid(), storage->descriptor};
    memcpy(exported, &pointer, sizeof pointer);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportPointer(CUdeviceptr *address, CUmemoryPool pool,
                                CUmemPoolPtrExportData *exported)
{
    ENTER(NEEDS_CONTEXT);
    shared_pointer_t pointer;
    memcpy(&pointer, exported, sizeof pointer);
    REQUIRE_VALUE(*place_of(pool) && pool->imported && pool->identity == pointer.pool);
    if (allocation_of(pool, pointer.base)) {
        onc_sim_abort("an address of a pool was imported twice, and one free would end both");
    }
    const storage_t theirs = {.descriptor = pointer.descriptor,
                              .inode = pointer.inode,
                              .bytes = roundup(pointer.size, PAGE_BYTES)};
    storage_t *storage;
    TRY(sim_storage_open(pointer.owner, &theirs, &storage));
    if (!sim_reaches(sim_physical_device(sim_current()->device), storage->card)) {
        sim_storage_release(storage);
        return CUDA_ERROR_INVALID_DEVICE;
    }
    const region_t wanted = {.size = pointer.size,
                             .kind = REGION_POOL,
                             .device = sim_current()->device,
                             .pool = pool,
                             .owners_base = pointer.base};
    region_t *region = sim_region_create(wanted, PAGE_BYTES);
    if (!region) {
        sim_storage_release(storage);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    sim_map(region, region->base, pointer.size, storage)->devices_with_access =
        pool->devices_with_access;
    *address = region->base;
    return CUDA_SUCCESS;
}
