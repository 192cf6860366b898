/*
 * Finds which kinds of memory a derived type reaches. Its displacements may be the addresses of
 * unrelated variables, on the host and on any device.
 */
#ifndef ONC_RUNTIME_DATATYPE_SURVEY_H
#define ONC_RUNTIME_DATATYPE_SURVEY_H

#include "runtime/cuda/region.h"
#include "runtime/datatype/block.h"

/* Starts out zeroed, and adds up over several blocks. */
typedef struct {
    bool on_host, on_device; /* some of the data is */
    bool several_gpus;       /* no one context can reach all that is on a device */
    bool overrun;        /* it leaves a device allocation for memory that is not the program's */
    onc_pointer_t first; /* the first allocation on a device */
    onc_region_t region;
} onc_survey_t;

/*
 * Looks at the first element of a block that is not empty. The time depends on the length of the
 * type's description, not on its size.
 */
ONC_EXPORT void onc_survey_add(onc_survey_t *survey, block_t block);

/* False if the block is empty or in host memory. `pointer` may be NULL. */
ONC_EXPORT bool onc_block_on_device(block_t block, onc_pointer_t *pointer);

#endif
