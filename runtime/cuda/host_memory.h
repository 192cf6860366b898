/*
 * Addresses that are known to be host memory without asking CUDA. Open MPI asks about every buffer
 * of every message, and the driver takes a tenth of a microsecond to answer.
 */
#ifndef ONC_RUNTIME_CUDA_HOST_MEMORY_H
#define ONC_RUNTIME_CUDA_HOST_MEMORY_H

#include "runtime/util/export.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t start;
    size_t bytes;
} onc_host_range_t;

/* The send and receive buffers of a call, which cannot be freed before it returns. */
typedef struct {
    onc_host_range_t ranges[2];
} onc_host_buffers_t;

/* Marks these as host memory for this thread. Returns the earlier ones, to restore afterwards. */
ONC_EXPORT onc_host_buffers_t onc_host_buffers_swap(onc_host_buffers_t buffers);

bool host_memory_is_known(uintptr_t address);

/*
 * Call it with an address that CUDA does not know. If that is in a malloc arena that is never
 * unmapped, the whole arena is known to be host memory from then on.
 */
void host_memory_learn(uintptr_t address);

/* A pinned page is known until the second call, which must come before any is freed. */
void host_memory_learn_pinned(uintptr_t address);
void host_memory_forget_pinned(void);

#endif
