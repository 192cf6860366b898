/* The buffers: every kind of memory, and filling and checking them wherever they lie. */
#ifndef BENCH_MEMORY_H
#define BENCH_MEMORY_H

#include "tools/bench/worker/pattern.h"

typedef enum {
    MEMORY_DEVICE,
    MEMORY_POOL,
    MEMORY_VIRTUAL,
    MEMORY_SMALL_PIECES, /* virtual memory that can be shared, as in PyTorch's expandable segments
                          */
    MEMORY_LARGE_PIECES,
    MEMORY_MANAGED,
    MEMORY_PINNED,
    MEMORY_HOST,
    MEMORY_KINDS
} memory_t;

typedef enum {
    ARENA_INPUT,
    ARENA_OUTPUT,
    ARENA_BOUNCE_INPUT,
    ARENA_BOUNCE_OUTPUT,
    ARENA_ROLES
} role_t;

typedef struct {
    char *address;
    memory_t memory;
    pattern_t pattern;
} buffer_t;

/* All contenders and sizes share one arena for each kind and role, so that they work on the
 * same physical memory and nobody's cache of mappings grows. Reserve before the first use. */
void arena_reserve(memory_t memory, role_t role, size_t bytes);
char *arena(memory_t memory, role_t role);

bool memory_is_on_host(memory_t memory);
size_t pattern_span(const pattern_t *pattern);

void buffer_poison(const buffer_t *buffer);
void buffer_fill(const buffer_t *buffer);
bool buffer_is_right(const buffer_t *buffer);

#endif
