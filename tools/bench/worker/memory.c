#include "tools/bench/worker/memory.h"

#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct {
    char *base;
    size_t bytes;
} arenas[MEMORY_KINDS][ARENA_ROLES];

#define SMALL_PIECE ((size_t)2 << 20)
#define LARGE_PIECE ((size_t)20 << 20)

static CUdeviceptr map_virtual(size_t bytes, size_t piece, CUmemAllocationHandleType handle_type)
{
    CUmemLocation here = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu.device};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = handle_type,
                                      .location = here};
    CUmemAccessDesc access = {.location = here, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t granule;
    CUDA(cuMemGetAllocationGranularity, &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    piece = roundup(piece, granule);
    bytes = roundup(bytes, piece);
    CUDA(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    for (size_t offset = 0; offset < bytes; offset += piece) {
        CUDA(cuMemCreate, &handle, piece, &properties, 0);
        CUDA(cuMemMap, address + offset, piece, 0, handle, 0);
    }
    CUDA(cuMemSetAccess, address, bytes, &access, 1);
    return address;
}

/* Whole 2 MiB pages, as caching allocators take; mappings of other sizes are slower. */
static size_t allocation_size(size_t bytes)
{
    size_t pages = roundup(MAX(bytes, 1), (size_t)2 << 20);
    return getenv("OMPI_NCCL_BENCH_ODD_ALLOCATIONS") ? pages + sizeof(float) : pages;
}

static char *allocate_kind(memory_t memory, size_t bytes)
{
    CUdeviceptr address = 0;
    void *pinned;
    switch (memory) {
    case MEMORY_DEVICE:
        CUDA(cuMemAlloc, &address, bytes);
        break;
    case MEMORY_POOL:
        CUDA(cuMemAllocAsync, &address, bytes, NULL);
        CUDA(cuStreamSynchronize, NULL);
        break;
    case MEMORY_VIRTUAL:
        address = map_virtual(bytes, bytes, CU_MEM_HANDLE_TYPE_NONE);
        break;
    case MEMORY_SMALL_PIECES:
    case MEMORY_LARGE_PIECES:
        address = map_virtual(bytes, memory == MEMORY_SMALL_PIECES ? SMALL_PIECE : LARGE_PIECE,
                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
        break;
    case MEMORY_MANAGED:
        CUDA(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
        break;
    case MEMORY_PINNED:
        CUDA(cuMemAllocHost, &pinned, bytes);
        return pinned;
    default:
        return allocate(bytes, 1);
    }
    return (char *)address;
}

void arena_reserve(memory_t memory, role_t role, size_t bytes)
{
    arenas[memory][role].bytes = MAX(arenas[memory][role].bytes, bytes);
}

char *arena(memory_t memory, role_t role)
{
    if (!arenas[memory][role].base)
        arenas[memory][role].base =
            allocate_kind(memory, allocation_size(arenas[memory][role].bytes));
    return arenas[memory][role].base;
}

bool memory_is_on_host(memory_t memory)
{
    return memory == MEMORY_HOST || memory == MEMORY_PINNED;
}

size_t pattern_span(const pattern_t *pattern)
{
    return pattern->count * pattern->stride * pattern->element;
}

void buffer_poison(const buffer_t *buffer)
{
    size_t bytes = pattern_span(&buffer->pattern);
    if (memory_is_on_host(buffer->memory)) {
        memset(buffer->address, POISON, bytes);
    } else if (bytes) {
        CUDA(cuMemsetD8Async, (CUdeviceptr)buffer->address, POISON, bytes, NULL);
        CUDA(cuStreamSynchronize, NULL);
    }
}

static void fill_on_host(const pattern_t *pattern, void *address)
{
    for (size_t index = 0; index < pattern->count; index++)
        pattern_store(pattern, address, index);
}

static bool check_on_host(const pattern_t *pattern, const void *address)
{
    for (size_t index = 0; index < pattern->count; index++)
        if (!pattern_holds(pattern, address, index))
            return false;
    return true;
}

void buffer_fill(const buffer_t *buffer)
{
    static CUfunction kernel;
    pattern_t pattern = buffer->pattern;
    void *address = buffer->address;
    if (memory_is_on_host(buffer->memory)) {
        fill_on_host(&pattern, address);
    } else if (gpu.simulated) {
        void *copy = allocate(pattern_span(&pattern), 1);
        fill_on_host(&pattern, copy);
        gpu_copy(address, copy, pattern_span(&pattern));
        free(copy);
    } else {
        kernel = kernel ? kernel : gpu_kernel("fill");
        gpu_run(kernel, pattern.count, (void *[]){&pattern, &address});
    }
}

static bool check_on_device(pattern_t pattern, void *address)
{
    static CUdeviceptr verdict;
    if (!verdict)
        CUDA(cuMemAlloc, &verdict, sizeof(unsigned));
    unsigned wrong = 1;
    CUDA(cuMemsetD8Async, verdict, 0, sizeof wrong, NULL);
    gpu_run(gpu_kernel("check"), pattern.count, (void *[]){&pattern, &address, &verdict});
    gpu_copy(&wrong, (void *)verdict, sizeof wrong);
    return !wrong;
}

bool buffer_is_right(const buffer_t *buffer)
{
    const pattern_t *pattern = &buffer->pattern;
    if (memory_is_on_host(buffer->memory) || !pattern->count)
        return check_on_host(pattern, buffer->address);
    if (!gpu.simulated)
        return check_on_device(*pattern, buffer->address);
    void *copy = allocate(pattern_span(pattern), 1);
    gpu_copy(copy, buffer->address, pattern_span(pattern));
    bool right = check_on_host(pattern, copy);
    free(copy);
    return right;
}
