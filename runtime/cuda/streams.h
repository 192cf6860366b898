/* The streams that the plug-ins use on a GPU. Each takes device memory, which may be lacking. */
#ifndef ONC_RUNTIME_CUDA_STREAMS_H
#define ONC_RUNTIME_CUDA_STREAMS_H

#include "runtime/cuda/gpu.h"

/*
 * Makes all but NCCL's, with the GPU's context current. Where there is no memory for one, another
 * or the legacy default stream does its work, which then only waits for more than it has to.
 */
CUresult streams_create(onc_gpu_t *gpu);
void streams_destroy(onc_gpu_t *gpu);

/* Whether it is one of our own, and neither a stand-in nor one of NCCL's that is yet to be made. */
static inline bool onc_stream_exists(const onc_gpu_t *gpu, onc_stream_t stream)
{
    return (gpu->own_streams >> stream & 1) != 0;
}

/* For set-up: fills new device memory, with zeros if `data` is NULL, and waits for that. */
ONC_EXPORT CUresult onc_gpu_fill(const onc_gpu_t *gpu, CUdeviceptr address, const void *data,
                                 size_t bytes);

/* NCCL's streams wait for other GPUs, so no other can stand in for them. */
ONC_EXPORT CUresult onc_streams_create_for_nccl(onc_gpu_t *gpu);

#endif
