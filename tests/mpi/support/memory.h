/* Buffers from every allocator that applications use. With --shareable, pool and virtual memory can
 * be exported, and the latter straddles two mappings only if its size is a multiple of 3. */
#ifndef TEST_SUPPORT_MEMORY_H
#define TEST_SUPPORT_MEMORY_H

#include "tests/mpi/support/test.h"

typedef enum {
    MEMORY_DEVICE,  /* an allocation of its own */
    MEMORY_PIECE,   /* part of a larger allocation, as caching allocators hand out */
    MEMORY_POOL,    /* stream-ordered */
    MEMORY_VIRTUAL, /* straddles two mappings */
    MEMORY_MANAGED,
    MEMORY_PINNED,
    MEMORY_HOST,
    MEMORY_KINDS
} memory_t;

typedef struct {
    char *data;
    size_t bytes;
    memory_t kind;
    struct arena *arena;
} buffer_t;

const char *memory_name(memory_t kind);
bool memory_is_device(memory_t kind);

/* In the current context. */
buffer_t buffer_new(memory_t kind, size_t bytes);
void buffer_free(buffer_t *buffer);

/* Both have finished on return. */
void buffer_write(const buffer_t *buffer, size_t offset, const void *from, size_t bytes);
void buffer_read(const buffer_t *buffer, size_t offset, void *to, size_t bytes);

/* The same seed gives the same bytes. */
void buffer_set_random(const buffer_t *buffer, uint64_t seed);

/* Sets, or checks, every 32-bit word i to first + step * i. */
void buffer_set_ramp(const buffer_t *buffer, uint32_t first, uint32_t step);
void buffer_check_ramp(const buffer_t *buffer, uint32_t first, uint32_t step);

static inline CUdeviceptr device_address(const void *data)
{
    return (CUdeviceptr)(uintptr_t)data;
}

#endif
