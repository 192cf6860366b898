/* The send or the receive arguments of a call, as a list of blocks. */
#ifndef ONC_CALL_SIDE_H
#define ONC_CALL_SIDE_H

#include "compat/counts.h"
#include "runtime/datatype/block.h"

typedef struct {
    const void *buffer;
    int blocks; /* 0 if this rank's arguments on this side are not significant */
    size_t count;
    ompi_datatype_t *type;
    /* The v and w forms. With `types`, displacements count bytes. */
    numbers_t counts, displacements;
    ompi_datatype_t *const *types;
    uint64_t absent; /* a bit for each block whose neighbour is MPI_PROC_NULL */
} side_t;

enum {
    MOST_ABSENT = 64
};

static inline bool side_is_listed(const side_t *side)
{
    return side->counts.entries != NULL;
}

/* Such a block keeps its place, but its memory is not ours to touch. */
static inline bool side_lacks(const side_t *side, int block)
{
    return block < MOST_ABSENT && (side->absent >> block & 1) != 0;
}

static inline block_t side_block(const side_t *side, int index)
{
    uintptr_t buffer = (uintptr_t)side->buffer;
    if (!side_is_listed(side)) {
        uintptr_t offset = (size_t)index * side->count * (uintptr_t)type_extent(side->type);
        return (block_t){buffer + offset, side->count, side->type};
    }
    ompi_datatype_t *type = side->types != NULL ? side->types[index] : side->type;
    ptrdiff_t offset = number_at(side->displacements, index);
    offset *= side->types != NULL ? 1 : type_extent(type);
    return (block_t){buffer + (uintptr_t)offset, (size_t)number_at(side->counts, index), type};
}

/* Blocks of one count follow each other like the elements of one block; others stay as they are. */
side_t side_joined(const side_t *side);

size_t side_bytes(const side_t *side);

/* From the lowest address of its data to the highest. */
bounds_t side_bounds(const side_t *side);

/* The bytes in its longest block. */
size_t side_longest(const side_t *side);

#endif
