/* A datatype's blocks, flattened into the runs that the pack kernel reads. */
#ifndef ONC_CORE_LAYOUT_H
#define ONC_CORE_LAYOUT_H

#include "collectives/kernels/arguments.h"

#include <stdbool.h>
#include <stddef.h>

/* Starts out zeroed. The caller frees `runs`. */
typedef struct {
    run_t *runs;
    size_t run_count, capacity;
    uint64_t bytes;
    uint64_t address_bits; /* all offsets and lengths, ored together */
    int64_t open_offset;   /* the last block, which the next may continue */
    uint64_t open_bytes;
} layout_t;

/* Blocks come in the type's order. Both return false if out of memory. */
bool layout_add(layout_t *layout, int64_t offset, uint64_t bytes);
bool layout_finish(layout_t *layout);

#endif
