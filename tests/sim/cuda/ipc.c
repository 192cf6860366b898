/* Mapping another process's device memory. */
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    uint64_t inode, size;
    pid_t owner;
    int descriptor;
    int physical_device;
    char host[36];
} handle_t;

static_assert(sizeof(handle_t) == sizeof(CUipcMemHandle), "every byte of a handle is set");

static handle_t local_handle(void)
{
    handle_t handle = {.owner = getpid()};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    memcpy(handle.host, host, sizeof handle.host);
    return handle;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *exported, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const region_t *region = sim_region_at(address);
    REQUIRE_VALUE(region && region->kind == REGION_DEVICE && region->base == address);
    handle_t handle = local_handle();
    handle.inode = region->mappings->storage->inode;
    handle.descriptor = region->mappings->storage->descriptor;
    handle.size = region->size;
    handle.physical_device = sim_physical_device(region->device);
    memcpy(exported, &handle, sizeof handle);
    return CUDA_SUCCESS;
}

static region_t *find_import(const handle_t *handle, CUdevice device)
{
    region_t *region = NULL;
    while ((region = sim_region_after(region))) {
        if (region->kind == REGION_IMPORTED && region->device == device &&
            region->mappings->storage->inode == handle->inode) {
            break;
        }
    }
    return region;
}

static CUresult import(const handle_t *handle, CUcontext context, region_t **region)
{
    const storage_t theirs = {.descriptor = handle->descriptor,
                              .inode = handle->inode,
                              .bytes = roundup(handle->size, PAGE_BYTES)};
    storage_t *storage;
    TRY(sim_storage_open(handle->owner, &theirs, &storage));
    const region_t wanted = {.size = handle->size,
                             .kind = REGION_IMPORTED,
                             .context = context,
                             .device = context->device};
    if (!(*region = sim_region_create(wanted, PAGE_BYTES))) {
        sim_storage_release(storage);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    sim_map(*region, (*region)->base, handle->size, storage);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle exported, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    CUcontext context = sim_current();
    const handle_t local = local_handle();
    handle_t handle;
    memcpy(&handle, &exported, sizeof handle);
    REQUIRE_VALUE(memcmp(handle.host, local.host, sizeof local.host) == 0);
    REQUIRE(handle.owner != local.owner, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS ||
                handle.physical_device == sim_physical_device(context->device),
            CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    REQUIRE_VALUE(onc_sim_may_open(handle.physical_device));
    REQUIRE(sim_reaches(sim_physical_device(context->device), handle.physical_device),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    region_t *region = find_import(&handle, context->device);
    if (!region) {
        TRY(import(&handle, context, &region));
    }
    REQUIRE(region->context == context, CUDA_ERROR_INVALID_CONTEXT); /* one context a device */
    region->opens++;
    *address = region->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    region_t *region = sim_region_at(address);
    REQUIRE_VALUE(region && region->kind == REGION_IMPORTED && region->base == address);
    if (region->opens > 1) {
        region->opens--;
        return CUDA_SUCCESS;
    }
    TRY(sim_wait_exclusively(region->context));
    /* Another thread may have opened it again, or closed it once too often, meanwhile. */
    region = sim_region_at(address);
    REQUIRE_VALUE(region && region->kind == REGION_IMPORTED);
    if (--region->opens == 0) {
        sim_region_destroy(region);
    }
    return CUDA_SUCCESS;
}
