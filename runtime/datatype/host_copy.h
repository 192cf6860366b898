/* Copies between one block and its packed form on the host. */
#ifndef ONC_RUNTIME_DATATYPE_HOST_COPY_H
#define ONC_RUNTIME_DATATYPE_HOST_COPY_H

#include "runtime/cuda/event.h"
#include "runtime/datatype/copier.h"

/* False if the block is empty or in host memory. */
ONC_EXPORT bool onc_block_on_device(block_t block, onc_pointer_t *pointer);

/* The event is reached when the first `bytes` have been copied. `*packed` may be replaced. */
ONC_EXPORT CUresult onc_host_copy_start(block_t block, size_t bytes, pinned_t **packed,
                                        direction_t direction, onc_event_t *event);

/* The same with any host memory, for a block that the GPU reaches. It has finished on return. */
ONC_EXPORT CUresult onc_host_copy_on(onc_gpu_t *gpu, block_t block, size_t bytes, void *host,
                                     direction_t direction);

/* The same for a block of the application's, in any memory, after its earlier work. */
ONC_EXPORT CUresult onc_host_copy(block_t block, size_t bytes, void *host, direction_t direction);

#endif
