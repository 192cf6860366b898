/* Where the memory of one side of a call is. */
#ifndef ONC_CALL_RESIDENCE_H
#define ONC_CALL_RESIDENCE_H

#include "collectives/call/side.h"
#include "runtime/cuda/pointer.h"

typedef enum {
    MEMORY_NONE, /* the side is empty */
    MEMORY_HOST,
    MEMORY_DEVICE /* at least some of it */
} memory_t;

typedef struct {
    memory_t memory;
    /* The rest is for device memory. */
    onc_pointer_t pointer;
    bool mixed;          /* its types also reach host memory or another GPU, so it must be staged */
    bool dense;          /* each block is one stretch of memory */
    bool one_allocation; /* all blocks lie in the allocation of `pointer` */
    bool out_of_range;   /* a block runs past the end of its allocation */
} residence_t;

void residence_find(const side_t *side, residence_t *residence);

/* Whether a block of the side could reach several variables, in different kinds of memory. */
bool residence_may_be_mixed(const side_t *side, block_t block);

#endif
