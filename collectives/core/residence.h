/* Where the memory of one side of a call is. */
#ifndef ONC_CORE_RESIDENCE_H
#define ONC_CORE_RESIDENCE_H

#include "collectives/core/side.h"
#include "common/pointer.h"

typedef enum {
    MEMORY_NONE, /* the side is empty */
    MEMORY_HOST,
    MEMORY_DEVICE
} memory_t;

typedef struct {
    memory_t memory;
    /* The rest is for device memory. */
    onc_pointer_t pointer;
    bool dense;          /* each block is */
    bool one_allocation; /* holds all blocks */
    bool out_of_range;   /* a block runs past the end of its allocation */
} residence_t;

void residence_find(const side_t *side, residence_t *residence);

#endif
