/* The source or the target of a transfer. */
#ifndef ONC_RUNTIME_TRANSFER_END_H
#define ONC_RUNTIME_TRANSFER_END_H

#include "runtime/datatype/packing.h"
#include "runtime/memory/pinned.h"

typedef enum {
    ONC_DEVICE,   /* the GPU's kernels reach all of it */
    ONC_MANAGED,  /* a kernel would move its pages, so the CPU and copy engines come first */
    ONC_ANYWHERE, /* a block whose type may also reach host memory or another GPU */
    ONC_MIXED,    /* one that has been found to */
    ONC_PINNED,   /* this and the next are contiguous host memory */
    ONC_PAGEABLE
} onc_memory_t;

typedef struct {
    onc_memory_t memory;
    strided_t data; /* `first` is where the transfer begins; the rest counts if there is no type */
    block_t block;
    pinned_t *pinned;
} onc_end_t;

static inline onc_end_t end_at(uint64_t address, onc_memory_t memory)
{
    return (onc_end_t){.memory = memory, .data.base = address};
}

static inline onc_end_t end_in_pinned(pinned_t *pinned, size_t offset)
{
    return (onc_end_t){ONC_PINNED, {.base = (uintptr_t)pinned->memory + offset}, .pinned = pinned};
}

static inline onc_end_t end_of_block(block_t block, onc_memory_t memory)
{
    return block_is_dense(block) && memory != ONC_ANYWHERE
               ? end_at(block_start(block), memory)
               : (onc_end_t){.memory = memory, .block = block};
}

/* For a block of the application's that begins on a device. */
static inline onc_end_t end_of_buffer(block_t block)
{
    return end_of_block(block, block_is_dense(block) ? ONC_DEVICE : ONC_ANYWHERE);
}

static inline bool end_is_on_host(const onc_end_t *end)
{
    return end->memory >= ONC_PINNED;
}

static inline bool end_has_gaps(const onc_end_t *end)
{
    return end->block.type != NULL || !strided_is_contiguous(&end->data);
}

#endif
