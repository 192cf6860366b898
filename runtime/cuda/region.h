/* Splits a range of addresses where one allocation, or host memory, gives way to another. */
#ifndef ONC_RUNTIME_CUDA_REGION_H
#define ONC_RUNTIME_CUDA_REGION_H

#include "runtime/cuda/pointer.h"

/* The region last found, which saves asking CUDA about the next address. Starts out zeroed. */
typedef struct {
    uintptr_t low, high;
    bool on_device;
    onc_pointer_t pointer; /* if it is on a device */
} onc_region_t;

/* Moves `region` to the address, and returns how many of the bytes from there are in it. */
ONC_EXPORT size_t onc_region_find(onc_region_t *region, uintptr_t address, size_t bytes);

#endif
