/* A pool of pinned host memory. */
#ifndef ONC_RUNTIME_MEMORY_PINNED_H
#define ONC_RUNTIME_MEMORY_PINNED_H

#include "runtime/cuda/gpu.h"

enum {
    SMALLEST_PINNED = 64 << 10
};

typedef struct pinned {
    struct pinned *next;
    onc_gpu_t *gpu;
    char *memory;
    size_t bytes, capacity;     /* requested, and allocated */
    CUdeviceptr device_address; /* 0 until it has been pinned */
    bool is_blank;              /* nothing has been written to it, so it is only address space */
} pinned_t;

/* Of the block that a request for so many bytes gets. */
ONC_EXPORT size_t onc_pinned_capacity(size_t bytes);

/* NULL if out of memory. */
ONC_EXPORT pinned_t *onc_pinned_take(onc_gpu_t *gpu, size_t bytes);

/* Needs the GPU's context to be current. Copies work on unpinned blocks, but kernels do not. */
ONC_EXPORT CUresult onc_pinned_pin(pinned_t *pinned);

/* Before the block is forgotten. It does nothing to one that was never pinned. */
void pinned_unpin(const pinned_t *pinned, bool context_alive);

/* It may be NULL. */
ONC_EXPORT void onc_pinned_give_back(pinned_t *pinned);

/* The same for a block that its taker has written nothing to. */
ONC_EXPORT void onc_pinned_give_back_unused(pinned_t *pinned);
void pinned_stop(void);

#endif
