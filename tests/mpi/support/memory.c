#include "tests/mpi/support/memory.h"

#include <stdlib.h>
#include <string.h>

#define ARENA_BYTES (4 * MIB)
#define ALIGNMENT ((size_t)256)

/* The allocation that a piece, or the reservation that a virtual buffer, lies in. */
typedef struct arena {
    CUdeviceptr base;
    size_t bytes, used;
    int pieces;
} arena_t;

static _Thread_local arena_t *open_arena;

const char *memory_name(memory_t kind)
{
    static const char *const names[] = {"device",  "piece",  "pool", "virtual",
                                        "managed", "pinned", "host"};
    return names[kind];
}

bool memory_is_device(memory_t kind)
{
    return kind < MEMORY_PINNED;
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static CUdeviceptr new_piece(buffer_t *buffer, size_t bytes)
{
    bytes = round_up(bytes, ALIGNMENT);
    if (!open_arena || open_arena->used + bytes > open_arena->bytes) {
        open_arena = test_allocate(1, sizeof *open_arena);
        open_arena->bytes = ARENA_BYTES + bytes;
        open_arena->used = 3 * ALIGNMENT;
        CU(cuMemAlloc(&open_arena->base, open_arena->bytes));
    }
    buffer->arena = open_arena;
    open_arena->pieces++;
    open_arena->used += bytes;
    return open_arena->base + open_arena->used - bytes;
}

static void free_piece(arena_t *arena)
{
    if (--arena->pieces > 0)
        return;
    if (arena == open_arena)
        open_arena = NULL;
    CU(cuMemFree(arena->base));
    free(arena);
}

static CUmemAllocationHandleType handle_type(void)
{
    return option_number("shareable", 0) ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                         : CU_MEM_HANDLE_TYPE_NONE;
}

static CUdeviceptr new_pooled(size_t bytes)
{
    static _Thread_local CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .handleTypes = handle_type(),
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUdeviceptr address;
    CU(cuCtxGetDevice(&properties.location.id));
    if (!pool && properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE)
        CU(cuMemPoolCreate(&pool, &properties));
    CU(pool ? cuMemAllocFromPoolAsync(&address, bytes, pool, NULL)
            : cuMemAllocAsync(&address, bytes, NULL));
    CU(cuStreamSynchronize(NULL));
    return address;
}

static CUdeviceptr new_virtual(buffer_t *buffer, size_t bytes)
{
    CUdevice device;
    CU(cuCtxGetDevice(&device));
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = handle_type(),
                                      .location = location};
    CUmemAccessDesc access = {.location = location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t granule;
    CU(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));

    bool straddles = handle_type() == CU_MEM_HANDLE_TYPE_NONE || bytes % 3 == 0;
    size_t before_seam = round_up(straddles ? (bytes + 1) / 2 : bytes, ALIGNMENT);
    size_t half = round_up(before_seam, granule);
    arena_t *range = buffer->arena = test_allocate(1, sizeof *range);
    range->bytes = 2 * half;
    CU(cuMemAddressReserve(&range->base, range->bytes, 0, 0, 0));
    for (size_t offset = 0; offset < range->bytes; offset += half) {
        CUmemGenericAllocationHandle handle;
        CU(cuMemCreate(&handle, half, &properties, 0));
        CU(cuMemMap(range->base + offset, half, 0, handle, 0));
        CU(cuMemRelease(handle));
    }
    CU(cuMemSetAccess(range->base, range->bytes, &access, 1));
    return range->base + half - before_seam;
}

static void free_virtual(arena_t *range)
{
    size_t half = range->bytes / 2;
    CU(cuMemUnmap(range->base, half));
    CU(cuMemUnmap(range->base + half, half));
    CU(cuMemAddressFree(range->base, range->bytes));
    free(range);
}

static CUdeviceptr new_on_device(buffer_t *buffer, size_t bytes)
{
    CUdeviceptr address;
    switch (buffer->kind) {
    case MEMORY_PIECE:
        return new_piece(buffer, bytes);
    case MEMORY_VIRTUAL:
        return new_virtual(buffer, bytes);
    case MEMORY_POOL:
        return new_pooled(bytes);
    case MEMORY_MANAGED:
        CU(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
        return address;
    default:
        CU(cuMemAlloc(&address, bytes));
        return address;
    }
}

buffer_t buffer_new(memory_t kind, size_t bytes)
{
    buffer_t buffer = {.bytes = bytes, .kind = kind};
    size_t room = bytes ? bytes : 1;
    if (kind == MEMORY_HOST)
        buffer.data = test_allocate(room, 1);
    else if (kind == MEMORY_PINNED)
        CU(cuMemAllocHost((void **)&buffer.data, room));
    else
        buffer.data = (char *)(uintptr_t)new_on_device(&buffer, room);
    return buffer;
}

void buffer_free(buffer_t *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->kind == MEMORY_HOST)
        free(buffer->data);
    else if (buffer->kind == MEMORY_PINNED)
        CU(cuMemFreeHost(buffer->data));
    else if (buffer->kind == MEMORY_PIECE)
        free_piece(buffer->arena);
    else if (buffer->kind == MEMORY_VIRTUAL)
        free_virtual(buffer->arena);
    else if (buffer->kind == MEMORY_POOL)
        CU(cuMemFreeAsync(device_address(buffer->data), NULL));
    else
        CU(cuMemFree(device_address(buffer->data)));
    *buffer = (buffer_t){0};
}

static void copy(memory_t kind, void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;
    if (!memory_is_device(kind)) {
        memcpy(to, from, bytes);
        return;
    }
    CU(cuMemcpy(device_address(to), device_address(from), bytes));
    CU(cuStreamSynchronize(NULL));
}

void buffer_write(const buffer_t *buffer, size_t offset, const void *from, size_t bytes)
{
    copy(buffer->kind, buffer->data + offset, from, bytes);
}

void buffer_read(const buffer_t *buffer, size_t offset, void *to, size_t bytes)
{
    copy(buffer->kind, to, buffer->data + offset, bytes);
}

void buffer_set_random(const buffer_t *buffer, uint64_t seed)
{
    char *bytes = test_allocate(buffer->bytes, 1);
    random_fill(seed, bytes, buffer->bytes);
    buffer_write(buffer, 0, bytes, buffer->bytes);
    free(bytes);
}

void buffer_set_ramp(const buffer_t *buffer, uint32_t first, uint32_t step)
{
    size_t count = buffer->bytes / sizeof(uint32_t);
    uint32_t *words = test_allocate(count, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = first + step * (uint32_t)i;
    buffer_write(buffer, 0, words, count * sizeof *words);
    free(words);
}

void buffer_check_ramp(const buffer_t *buffer, uint32_t first, uint32_t step)
{
    size_t count = buffer->bytes / sizeof(uint32_t);
    uint32_t *words = test_allocate(count, sizeof *words);
    buffer_read(buffer, 0, words, count * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        uint32_t wanted = first + step * (uint32_t)i;
        CHECK(words[i] == wanted, "word %zu of %zu in %s memory is %u, not %u", i, count,
              memory_name(buffer->kind), words[i], wanted);
    }
    free(words);
}
