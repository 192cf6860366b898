/* Virtual memory management. A handle is a pointer to storage. */
#include "tests/sim/cuda/memory.h"

#include <fcntl.h>

enum {
    GRANULARITY = 2 << 20
};

static bool whole_granules(uint64_t size)
{
    return size > 0 && size % GRANULARITY == 0;
}

static CUresult check_location(const CUmemLocation *location)
{
    REQUIRE(location->type == CU_MEM_LOCATION_TYPE_DEVICE, CUDA_ERROR_NOT_SUPPORTED);
    return sim_check_device(location->id);
}

static region_t *reservation_at(CUdeviceptr address)
{
    region_t *region = sim_region_at(address);
    return region && region->kind == REGION_RESERVED ? region : NULL;
}

/* Whether the range is made of whole mappings with no gap. */
static bool wholly_mapped(const region_t *region, CUdeviceptr address, size_t size)
{
    const uint64_t end = address + size;
    for (const mapping_t *mapping; address < end; address += mapping->size) {
        mapping = sim_mapping_at(region, address);
        if (!mapping || mapping->base != address) {
            return false;
        }
    }
    return size > 0 && address == end;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    (void)option;
    ENTER(NEEDS_INIT);
    TRY(check_location(&properties->location));
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER_ALLOCATING(NEEDS_INIT);
    const CUmemLocationType host_numa = 3; /* which headers name from CUDA 12.2 on */
    const bool on_host = properties->location.type == host_numa;
    TRY(on_host ? CUDA_SUCCESS : check_location(&properties->location));
    REQUIRE_VALUE(whole_granules(size) && flags == 0);
    REQUIRE_VALUE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    storage_t *storage;
    TRY(sim_storage_create(properties->location.id, size, &storage));
    storage->on_host = on_host;
    storage->shareable =
        properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    *handle = (uintptr_t)storage;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    const storage_t *storage = (storage_t *)handle;
    REQUIRE_VALUE(storage && storage->shareable &&
                  type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    *(int *)file = fcntl(storage->descriptor, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *file,
                                        CUmemAllocationHandleType type)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALUE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    storage_t *storage;
    TRY(sim_storage_import((int)(intptr_t)file, &storage));
    *handle = (uintptr_t)storage;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(handle);
    sim_storage_release((storage_t *)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER(NEEDS_INIT);
    const mapping_t *mapping = sim_mapping_at(reservation_at((uint64_t)address), (uint64_t)address);
    REQUIRE_VALUE(mapping);
    mapping->storage->references++;
    *handle = (uintptr_t)mapping->storage;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(handle);
    *properties = (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ((storage_t *)handle)->device}};
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    (void)hint;
    ENTER_ALLOCATING(NEEDS_INIT);
    REQUIRE_VALUE(whole_granules(size) && powerof2(alignment) && flags == 0);
    const region_t wanted = {.size = size, .kind = REGION_RESERVED};
    const region_t *region = sim_region_create(wanted, MAX(alignment, GRANULARITY));
    REQUIRE(region, CUDA_ERROR_OUT_OF_MEMORY);
    *address = region->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER(NEEDS_INIT);
    region_t *region = reservation_at(address);
    REQUIRE_VALUE(region && region->base == address && region->size == size && !region->mappings);
    sim_region_destroy(region);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    region_t *region = reservation_at(address);
    storage_t *storage = (storage_t *)handle;
    REQUIRE_VALUE(region && storage && offset == 0 && flags == 0);
    REQUIRE_VALUE(address % GRANULARITY == 0 && size == storage->bytes);
    REQUIRE_VALUE(size <= region->base + region->size - address);
    for (const mapping_t *other = region->mappings; other; other = other->next) {
        REQUIRE_VALUE(other->base + other->size <= address || address + size <= other->base);
    }
    storage->references++;
    sim_map(region, address, size, storage);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER(NEEDS_INIT);
    region_t *region = reservation_at(address);
    REQUIRE_VALUE(wholly_mapped(region, address, size));
    for (const uint64_t end = address + size; address < end;) {
        mapping_t *mapping = sim_mapping_at(region, address);
        address += mapping->size;
        sim_unmap(region, mapping);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER(NEEDS_INIT);
    const region_t *region = reservation_at(address);
    REQUIRE_VALUE(wholly_mapped(region, address, size));
    uint32_t devices = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(check_location(&access[i].location));
        REQUIRE(access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_NOT_SUPPORTED);
        REQUIRE(sim_reaches(sim_physical_device(access[i].location.id),
                            sim_mapping_at(region, address)->storage->card),
                CUDA_ERROR_INVALID_DEVICE);
        devices |= 1U << access[i].location.id;
    }
    for (mapping_t *mapping = region->mappings; mapping; mapping = mapping->next) {
        if (mapping->base - address < size) {
            mapping->devices_with_access |= devices;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    TRY(check_location(location));
    const mapping_t *mapping = sim_mapping_at(reservation_at(address), address);
    REQUIRE_VALUE(mapping);
    const bool granted = mapping->devices_with_access >> location->id & 1;
    *flags = granted ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
