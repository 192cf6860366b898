/* A pool of pinned host memory. */
#ifndef ONC_STAGED_PINNED_H
#define ONC_STAGED_PINNED_H

#include "common/gpu.h"

enum {
    SMALLEST_PINNED = 64 << 10
};

typedef struct pinned {
    struct pinned *next;
    onc_gpu_t *gpu;
    char *memory;
    size_t bytes, capacity;     /* asked for, and there */
    CUdeviceptr device_address; /* 0 until it has been pinned */
} pinned_t;

/* NULL if out of memory. */
pinned_t *pinned_take(onc_gpu_t *gpu, size_t bytes);

/* The GPU's context is current. Copies also work without this, but kernels do not. */
CUresult pinned_pin(pinned_t *pinned);

void pinned_give_back(pinned_t *pinned);
void pinned_stop(void);

#endif
