/* A datatype as the pack kernel reads it: runs of blocks, with a loop kept as one run. */
#ifndef ONC_RUNTIME_DATATYPE_LAYOUT_H
#define ONC_RUNTIME_DATATYPE_LAYOUT_H

#include "runtime/datatype/block.h"
#include "runtime/kernels/arguments.h"

typedef struct {
    run_t *runs; /* the outermost, and then those inside them */
    size_t run_count, outer_count;
    uint64_t address_bits; /* all offsets, strides and lengths, ored together */
} layout_t;

/*
 * Takes time and memory in proportion to the type's description, not to its size. False if out of
 * memory. The caller frees `runs` either way.
 */
ONC_EXPORT bool onc_layout_build(const ompi_datatype_t *type, layout_t *layout);

#endif
