/* Copies between device and host that are submitted together, and so may share a kernel. */
#ifndef ONC_ONESIDED_TOGETHER_H
#define ONC_ONESIDED_TOGETHER_H

#include "runtime/cuda/pointer.h"
#include "runtime/transfer/transfer.h"

/* Give only the first two. */
typedef struct {
    direction_t direction;
    size_t count;
    const onc_gpu_t *asked; /* the latest that was asked to load its kernels */
    bool has_kernels;
} together_t;

/* Describes one of them, for the first `bytes` of a block that begins in `allocation`. */
CUresult together_describe(together_t *together, onc_transfer_t *transfer, block_t block,
                           const onc_pointer_t *allocation, onc_end_t host, size_t bytes);

#endif
