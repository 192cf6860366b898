/* Questions about an address. */
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <string.h>

/* Each device has one pool, whose handle is the address of its byte here. */
static char pools[MAX_DEVICES];

typedef struct {
    CUcontext context;
    CUmemoryPool pool;
    unsigned memory_type;
    int device;
    unsigned managed, exportable, sync_memops, mapped;
    uint64_t buffer_id, base, size, device_pointer, host_pointer;
    uint64_t handle_types, mapping_base, mapping_size;
} facts_t;

static facts_t describe(CUdeviceptr address)
{
    const region_t *region = sim_region_at(address);
    const mapping_t *mapping = sim_mapping_at(region, address);
    if (!region || (region->kind == REGION_RESERVED && !mapping)) {
        return (facts_t){.device = CU_DEVICE_INVALID};
    }
    CUmemoryPool pool = region->pool ? region->pool : (CUmemoryPool)&pools[region->device];
    const bool shareable =
        region->pool ? sim_pool_is_shareable(region->pool) : mapping && mapping->storage->shareable;
    return (facts_t){
        .context = region->context,
        .pool = region->kind == REGION_POOL ? pool : NULL,
        .memory_type = region->kind >= REGION_PINNED || (mapping && mapping->storage->on_host)
                           ? CU_MEMORYTYPE_HOST
                           : CU_MEMORYTYPE_DEVICE,
        .device = mapping ? mapping->storage->device : region->device,
        .managed = region->kind == REGION_MANAGED,
        .exportable = region->kind == REGION_DEVICE,
        .sync_memops = region->sync_memops,
        .mapped = 1,
        .buffer_id = mapping ? mapping->buffer_id : region->buffer_id,
        .base = region->base,
        .size = region->size,
        .device_pointer = address,
        .host_pointer = mapping ? 0 : address,
        .handle_types = shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .mapping_base = mapping ? mapping->base : 0,
        .mapping_size = mapping ? mapping->size : 0,
    };
}

static CUresult answer(const facts_t *facts, CUpointer_attribute attribute, void *result)
{
#define ANSWER(name, member)                                                                       \
    case CU_POINTER_ATTRIBUTE_##name:                                                              \
        memcpy(result, &facts->member, sizeof facts->member);                                      \
        return CUDA_SUCCESS

    switch (attribute) {
        ANSWER(CONTEXT, context);
        ANSWER(MEMPOOL_HANDLE, pool);
        ANSWER(MEMORY_TYPE, memory_type);
        ANSWER(DEVICE_ORDINAL, device);
        ANSWER(IS_MANAGED, managed);
        ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, exportable);
        ANSWER(SYNC_MEMOPS, sync_memops);
        ANSWER(MAPPED, mapped);
        ANSWER(BUFFER_ID, buffer_id);
        ANSWER(RANGE_START_ADDR, base);
        ANSWER(RANGE_SIZE, size);
        ANSWER(DEVICE_POINTER, device_pointer);
        ANSWER(HOST_POINTER, host_pointer);
        ANSWER(ALLOWED_HANDLE_TYPES, handle_types);
        ANSWER(MAPPING_BASE_ADDR, mapping_base);
        ANSWER(MAPPING_SIZE, mapping_size);
    default:
        onc_sim_abort("pointer attribute %d is not simulated", attribute);
    }
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **results,
                                CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const facts_t facts = describe(address);
    for (unsigned i = 0; i < count; i++) {
        TRY(answer(&facts, attributes[i], results[i]));
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *result, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const facts_t facts = describe(address);
    REQUIRE_VALUE(facts.mapped);
    return answer(&facts, attribute, result);
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    region_t *region = sim_region_at(address);
    REQUIRE_VALUE(region && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    REQUIRE(region->kind != REGION_RESERVED, CUDA_ERROR_NOT_SUPPORTED);
    const bool was_set = region->sync_memops;
    region->sync_memops = *(const unsigned *)value != 0;
    if (!was_set && region->kind != REGION_POOL && region->last_blocking_call != 0 &&
        sim_current()) {
        sim_wait((work_t){.stream.context = sim_current(), .after = region->last_blocking_call});
    }
    return CUDA_SUCCESS;
}

/* For virtual memory this is one mapping, where the RANGE attributes give the reservation. */
CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const facts_t facts = describe(address);
    REQUIRE(facts.mapped, CUDA_ERROR_NOT_FOUND);
    const mapping_t *mapping = sim_mapping_at(sim_region_at(address), address);
    if (base) {
        *base = mapping ? mapping->base : facts.base;
    }
    if (size) {
        *size = mapping ? mapping->size : facts.size;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(pool && location->type == CU_MEM_LOCATION_TYPE_DEVICE);
    TRY(sim_check_device(location->id));
    const bool own = pool == (CUmemoryPool)&pools[location->id];
    *flags = own ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
