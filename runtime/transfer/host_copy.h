/* Copies of the application's blocks, in any memory, that have finished when they return. */
#ifndef ONC_RUNTIME_TRANSFER_HOST_COPY_H
#define ONC_RUNTIME_TRANSFER_HOST_COPY_H

#include "runtime/transfer/transfer.h"

/* Between the first `bytes` of the block and their packed form on the host. */
ONC_EXPORT CUresult onc_host_copy(block_t block, size_t bytes, void *host, direction_t direction);

/* The same for a block in host memory. */
ONC_EXPORT void onc_cpu_copy(block_t block, size_t bytes, void *host, direction_t direction);

/* memcpy for a part of something long, which is twice as fast if it does not fill the caches. */
void *copy_past_cache(void *to, const void *from, size_t bytes);

/* Between two blocks of the same size, through the host. */
ONC_EXPORT CUresult onc_block_copy(block_t to, block_t from);

/* A transfer between an end on the GPU and one on the host, in either direction. */
static inline onc_transfer_t host_transfer(onc_gpu_t *gpu, onc_end_t device, onc_end_t host,
                                           size_t bytes, direction_t direction)
{
    return (onc_transfer_t){.gpu = gpu,
                            .from = direction == TO_PACKED ? device : host,
                            .to = direction == TO_PACKED ? host : device,
                            .bytes = bytes};
}

#endif
