/* Plain, pool, managed and pinned memory. */
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <string.h>
#include <sys/mman.h>

/* The CPU may touch managed and pinned memory at any time, so their poison cannot be lazy. */
enum {
    HOST_POISON_BYTES = 1 << 20
};

CUresult sim_allocate(region_kind_t kind, CUcontext context, size_t bytes, CUdeviceptr *address)
{
    REQUIRE_VALUE(bytes > 0);
    storage_t *storage;
    TRY(sim_storage_create(context->device, bytes, &storage));
    const region_t wanted = {.size = bytes,
                             .kind = kind,
                             .context = kind == REGION_POOL ? NULL : context,
                             .device = context->device};
    region_t *region = sim_region_create(wanted, PAGE_BYTES);
    if (!region) {
        sim_storage_release(storage);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    sim_map(region, region->base, bytes, storage)->devices_with_access = 1U << context->device;
    *address = region->base;
    return CUDA_SUCCESS;
}

static bool starts_at(uint64_t base, region_kind_t kind)
{
    const region_t *region = sim_region_at(base);
    return region && region->base == base && region->kind == kind;
}

/* Waits for the context's work first, as the driver does. */
static CUresult free_when_idle(uint64_t base)
{
    const region_t *before = sim_region_at(base);
    const uint64_t buffer_id = before->buffer_id;
    TRY(sim_wait_exclusively(before->context ? before->context : sim_current()));
    region_t *after = sim_region_at(base);
    if (!after || after->buffer_id != buffer_id) {
        onc_sim_abort("memory at %p was freed twice", (void *)base);
    }
    sim_region_destroy(after);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    return sim_allocate(REGION_DEVICE, sim_current(), bytes, address);
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    if (address == 0) {
        return CUDA_SUCCESS;
    }
    REQUIRE_VALUE(starts_at(address, REGION_DEVICE) || starts_at(address, REGION_POOL) ||
                  starts_at(address, REGION_MANAGED));
    return free_when_idle(address);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(NEEDS_CONTEXT);
    const size_t used = sim_storage_used(sim_current()->device);
    *total_bytes = sim_device_bytes();
    *free_bytes = used < *total_bytes ? *total_bytes - used : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream handle)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    return sim_allocate(REGION_POOL, stream.context, bytes, address);
}

static CUresult free_in_order(CUcontext context, void *address)
{
    (void)context;
    LOCK(NEEDS_NOTHING);
    region_t *region = sim_region_at((uint64_t)address);
    if (!region) {
        onc_sim_abort("memory at %p was freed twice", address);
    }
    sim_region_destroy(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALUE(starts_at(address, REGION_POOL) || starts_at(address, REGION_DEVICE));
    work_t work = {.task = {.run = free_in_order, .data = (void *)address}};
    TRY(sim_stream(stream, sim_current(), &work.stream));
    sim_enqueue(work);
    return CUDA_SUCCESS;
}

static CUresult add_host_region(region_kind_t kind, void *memory, size_t bytes, bool portable)
{
    const region_t wanted = {.base = (uint64_t)memory,
                             .size = bytes,
                             .kind = kind,
                             .context = sim_current(),
                             .device = sim_current()->device,
                             .portable = portable};
    return sim_region_create(wanted, 1) ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

static CUresult allocate_on_host(region_kind_t kind, size_t bytes, void **result)
{
    REQUIRE_VALUE(bytes > 0);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    memset(memory, SIM_POISON_BYTE, MIN(bytes, HOST_POISON_BYTES));
    if (add_host_region(kind, memory, bytes, true) != CUDA_SUCCESS) {
        onc_sim_abort("memory near %p was unmapped while it was registered", memory);
    }
    *result = memory;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    void *memory;
    TRY(allocate_on_host(REGION_MANAGED, bytes, &memory));
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    (void)flags;
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    return allocate_on_host(REGION_PINNED, bytes, memory);
}

CUresult cuMemAllocHost(void **memory, size_t bytes)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    return allocate_on_host(REGION_PINNED, bytes, memory);
}

CUresult cuMemFreeHost(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    if (!memory) {
        return CUDA_SUCCESS;
    }
    REQUIRE_VALUE(starts_at((uint64_t)memory, REGION_PINNED));
    return free_when_idle((uint64_t)memory);
}

CUresult cuMemHostRegister(void *memory, size_t bytes, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(memory && bytes > 0 && !sim_in_window((uint64_t)memory));
    return add_host_region(REGION_REGISTERED, memory, bytes, flags & CU_MEMHOSTREGISTER_PORTABLE);
}

CUresult cuMemHostUnregister(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(starts_at((uint64_t)memory, REGION_REGISTERED), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return free_when_idle((uint64_t)memory);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    const region_t *region = sim_region_at((uint64_t)memory);
    REQUIRE_VALUE(flags == 0 && region && region->kind >= REGION_PINNED);
    REQUIRE_VALUE(sim_accessible(sim_current(), (uint64_t)memory, 1));
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}
