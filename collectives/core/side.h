/* The send or the receive arguments of a call, as a list of blocks. */
#ifndef ONC_CORE_SIDE_H
#define ONC_CORE_SIDE_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

typedef struct {
    const void *buffer;
    int blocks; /* 0 if this rank's arguments on this side are not significant */
    size_t count;
    ompi_datatype_t *type;
    /* The v and w forms. With `types`, displacements count bytes. */
    const int *counts, *displacements;
    const MPI_Aint *wide_displacements;
    ompi_datatype_t *const *types;
    uint64_t absent; /* a bit for each block whose neighbour is MPI_PROC_NULL */
} side_t;

enum {
    MOST_ABSENT = 64
};

/* Such a block keeps its place, but its memory is not ours to touch. */
static inline bool side_lacks(const side_t *side, int block)
{
    return block < MOST_ABSENT && (side->absent >> block & 1) != 0;
}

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

static inline block_t side_block(const side_t *side, int index)
{
    uintptr_t buffer = (uintptr_t)side->buffer;
    if (side->counts == NULL) {
        uintptr_t offset = (size_t)index * side->count * (uintptr_t)type_extent(side->type);
        return (block_t){buffer + offset, side->count, side->type};
    }
    ompi_datatype_t *type = side->types != NULL ? side->types[index] : side->type;
    ptrdiff_t offset = side->wide_displacements != NULL ? side->wide_displacements[index]
                                                        : side->displacements[index];
    offset *= side->types != NULL ? 1 : type_extent(type);
    return (block_t){buffer + (uintptr_t)offset, (size_t)side->counts[index], type};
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

/* Of a block that is not empty. */
bounds_t block_bounds(block_t block);

/* Visits each stretch of its data, in order, until `visit` returns false. */
bool block_walk(block_t block, bool (*visit)(void *state, uintptr_t address, size_t bytes),
                void *state);

side_t side_of_block(block_t block);

/* Blocks of one count follow each other like the elements of one block; others stay as they are. */
side_t side_joined(const side_t *side);

size_t side_bytes(const side_t *side);

#endif
