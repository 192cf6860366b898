/* The kernel of stream-ordered collectives. Its module is loaded only by programs that use them. */
#ifndef ONC_RUNTIME_KERNELS_EXCHANGE_H
#define ONC_RUNTIME_KERNELS_EXCHANGE_H

#include "runtime/cuda/gpu.h"
#include "runtime/kernels/exchange_arguments.h"

/* The first call waits for all of the context's work. */
ONC_EXPORT CUresult onc_exchange_load(onc_gpu_t *gpu, CUfunction *kernel);

/* The GPU's context is current. Sets `longest`, and launches unless that is 0. */
ONC_EXPORT CUresult onc_exchange_launch(CUfunction kernel, CUstream stream,
                                        exchange_arguments_t *arguments);

#endif
