/* The embedded kernels, loaded into a context when they are first needed there. */
#ifndef ONC_KERNELS_MODULE_H
#define ONC_KERNELS_MODULE_H

#include "collectives/kernels/reductions.h"
#include "common/gpu.h"

size_t element_extent(element_t element);

/* A pair whose fields differ in size has padding, which a plain copy would overwrite. */
bool element_has_gap(element_t element);

bool reduction_has_kernel(reduction_t reduction);

/* These need the GPU's context to be current. Without a reduction, the kernel copies. */
CUresult module_batch_kernel(onc_gpu_t *gpu, const reduction_t *reduction, CUfunction *kernel);
CUresult module_pack_kernel(onc_gpu_t *gpu, CUfunction *kernel);

/* For signal_t.finished_blocks, once a kernel has been found. */
uint64_t module_block_counter(const onc_gpu_t *gpu, onc_stream_t stream);

/* Likewise: four bytes of device memory that hold nothing. */
uint64_t module_spare_word(const onc_gpu_t *gpu);

#endif
