/* The kernels of stream-ordered collectives, in a module that is loaded only when they are used. */
#ifndef ONC_RUNTIME_KERNELS_EXCHANGE_H
#define ONC_RUNTIME_KERNELS_EXCHANGE_H

#include "runtime/cuda/gpu.h"
#include "runtime/kernels/exchange_arguments.h"

typedef struct {
    CUmodule module;
    CUfunction chunks, packets, convert;
} exchange_kernels_t;

/* The first call waits for all of the context's work. */
ONC_EXPORT CUresult onc_exchange_load(onc_gpu_t *gpu, exchange_kernels_t *kernels);

/*
 * Needs the GPU's context to be current. Sets `longest`, and launches unless that is 0. Both ends
 * of a message must run the same kernel, so the packet kernel is used only if `even` says that
 * `longest` is the same on all ranks.
 */
ONC_EXPORT CUresult onc_exchange_launch(const exchange_kernels_t *kernels, CUstream stream,
                                        exchange_arguments_t *arguments, bool even);

/* Needs the GPU's context to be current. */
ONC_EXPORT CUresult onc_exchange_launch_conversion(const exchange_kernels_t *kernels,
                                                   CUstream stream, conversion_t *conversion,
                                                   uint64_t rows);

#endif
