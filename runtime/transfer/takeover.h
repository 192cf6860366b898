/*
 * Does what our kernels would, with no multiprocessor: the copy engines bring the data to pinned
 * memory and back, and the CPU reduces it in the same order. Even a plain copy within a GPU is a
 * kernel of the driver's. All of these wait for their copies, with the GPU's context current.
 */
#ifndef ONC_RUNTIME_TRANSFER_TAKEOVER_H
#define ONC_RUNTIME_TRANSFER_TAKEOVER_H

#include "runtime/kernels/launcher.h"

extern const kernel_stand_in_t takeover;

CUresult takeover_copy(onc_gpu_t *gpu, uint64_t to, uint64_t from, uint64_t bytes);

/* Between device memory and a few bytes of any host memory. */
CUresult takeover_read(onc_gpu_t *gpu, void *to, uint64_t from, size_t bytes);
CUresult takeover_write(onc_gpu_t *gpu, uint64_t to, const void *from, size_t bytes);

#endif
