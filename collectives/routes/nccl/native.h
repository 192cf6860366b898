/* The reductions that NCCL has itself. */
#ifndef ONC_ROUTES_NCCL_NATIVE_H
#define ONC_ROUTES_NCCL_NATIVE_H

#include "runtime/cuda/nccl_library.h"
#include "runtime/kernels/reductions.h"

#include <stdint.h>

typedef struct {
    bool exists;
    ncclRedOp_t op;
    ncclDataType_t type;
    uint64_t number_bytes;
} native_t;

native_t find_native(reduction_t reduction);

#endif
