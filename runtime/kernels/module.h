/* The embedded kernels, all loaded into a context when the first is needed there. */
#ifndef ONC_RUNTIME_KERNELS_MODULE_H
#define ONC_RUNTIME_KERNELS_MODULE_H

#include "runtime/cuda/gpu.h"
#include "runtime/kernels/reductions.h"

ONC_EXPORT size_t onc_element_extent(element_t element);

/* A pair whose fields differ in size has padding, which a plain copy would overwrite. */
ONC_EXPORT bool onc_element_has_gap(element_t element);

ONC_EXPORT bool onc_reduction_has_kernel(reduction_t reduction);

ONC_EXPORT bool onc_module_is_loaded(const onc_gpu_t *gpu);

/* ONC_ERROR_BUSY until the context has been idle once. */
ONC_EXPORT CUresult onc_module_load(onc_gpu_t *gpu);

/* The rest is for a loaded module. Without a reduction, the first kernel copies. */
CUfunction module_batch_kernel(const onc_gpu_t *gpu, const reduction_t *reduction);
CUfunction module_transfer_kernel(const onc_gpu_t *gpu);

/* For signal_t.finished_blocks. */
ONC_EXPORT uint64_t onc_module_block_counter(const onc_gpu_t *gpu, onc_stream_t stream);

#endif
