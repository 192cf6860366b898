/*
 * A network card can write straight into device memory. Most GPUs make such writes visible to their
 * own kernels only, and another GPU could still read what was there before.
 */
#ifndef ONC_RUNTIME_IPC_RDMA_FLUSH_H
#define ONC_RUNTIME_IPC_RDMA_FLUSH_H

#include "runtime/cuda/gpu.h"

/* Before other GPUs are told to read this one's memory. Where it is needed it takes a microsecond.
 */
ONC_EXPORT CUresult onc_rdma_flush(const onc_gpu_t *gpu);

#endif
