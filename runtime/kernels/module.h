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

enum {
    CLAIM_SLOTS = 1024
};

typedef struct {
    CUmodule module;
    CUdeviceptr block_counters; /* a uint32_t for each stream; see signal_t.finished_blocks */
    CUdeviceptr claims;         /* that many of claim_word_t, in the same allocation */
    CUfunction copy, transfer, reductions[OPERATOR_COUNT][ELEMENT_COUNT];
} kernel_module_t;

/* NULL until it is loaded. */
static inline const kernel_module_t *kernel_module_of(const onc_gpu_t *gpu)
{
    return gpu->parts[ONC_PART_KERNELS];
}

#endif
