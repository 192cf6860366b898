/* A block is some elements of one MPI datatype at one address. */
#ifndef ONC_RUNTIME_DATATYPE_BLOCK_H
#define ONC_RUNTIME_DATATYPE_BLOCK_H

#include "runtime/util/export.h"

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

typedef struct {
    uintptr_t base; /* where the type's displacements count from */
    size_t count;
    ompi_datatype_t *type;
} block_t;

typedef struct {
    uintptr_t low, high;
} bounds_t;

static inline ptrdiff_t type_extent(const ompi_datatype_t *type)
{
    return type->super.ub - type->super.lb;
}

static inline size_t block_bytes(block_t block)
{
    return block.count == 0 ? 0 : block.count * block.type->super.size;
}

/*
 * Whether its data is one stretch of memory, in order, from block_start. Absolute addresses never
 * count as that: they may happen to adjoin although they are in different allocations.
 */
static inline bool block_is_dense(block_t block)
{
    return block_bytes(block) == 0 ||
           (block.base != (uintptr_t)MPI_BOTTOM &&
            ompi_datatype_is_contiguous_memory_layout(block.type, block.count == 1 ? 1 : 2) != 0);
}

static inline uintptr_t block_start(block_t block)
{
    return block.base + (uintptr_t)block.type->super.true_lb;
}

/* The lowest address of its data and the one past the highest. The block must not be empty. */
ONC_EXPORT bounds_t onc_block_bounds(block_t block);

/* Visits each stretch of its data, in order, until `visit` returns false. */
ONC_EXPORT bool onc_block_walk(block_t block,
                               bool (*visit)(void *state, uintptr_t address, size_t bytes),
                               void *state);

#endif
