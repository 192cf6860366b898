/* Packs and unpacks derived datatypes in device memory, from a layout cached on each type. */
#ifndef ONC_RUNTIME_DATATYPE_PACKING_H
#define ONC_RUNTIME_DATATYPE_PACKING_H

#include "runtime/cuda/gpu.h"
#include "runtime/datatype/block.h"
#include "runtime/kernels/launcher.h"

typedef enum {
    TO_PACKED,
    FROM_PACKED
} direction_t;

/* The block as kernels read it, from that position. The GPU's context is current. */
ONC_EXPORT CUresult onc_packing_describe(onc_gpu_t *gpu, block_t block, uint64_t first,
                                         strided_t *data);

/* False unless the block is a few nested loops, as vectors and subarrays are. Those need no
 * table, so another process can read them too. */
ONC_EXPORT bool onc_packing_strided(block_t block, strided_t *strided);

void packing_stop(void);

#endif
