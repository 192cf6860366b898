/* What kind of memory an address is in. */
#ifndef ONC_RUNTIME_CUDA_POINTER_H
#define ONC_RUNTIME_CUDA_POINTER_H

#include "runtime/cuda/driver.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int device;
    CUcontext context; /* NULL for pool and virtual memory, which belong to none */
    bool managed, pooled;
    bool exportable;        /* other processes can map it; see also ipc/eligibility.c */
    bool needs_sync_memops; /* a blocking cudaMemcpy on it may return before it has finished */
    uint64_t buffer_id;     /* never reused within a process */
    uintptr_t base;         /* of the allocation; for virtual memory, of the reservation */
    size_t size;
} onc_pointer_t;

/* Unlike cuPointerGetAttribute, this succeeds for an address that CUDA does not know. */
static inline CUresult pointer_attribute(CUdeviceptr address, CUpointer_attribute attribute,
                                         void *value)
{
    return ONC_CUDA(cuPointerGetAttributes, 1, &attribute, &value, address);
}

/* Lets the current context's kernels reach that memory. After an error it is not registered. */
ONC_EXPORT CUresult onc_host_map(void *memory, size_t bytes, CUdeviceptr *device_address);

/* False for host memory, pinned or not, and while CUDA has not started. `pointer` may be NULL. */
ONC_EXPORT bool onc_pointer_on_device(const void *address, onc_pointer_t *pointer);

/* A quicker test, once the driver has started. True implies that the address is on no device. */
ONC_EXPORT bool onc_pointer_is_plainly_on_host(const void *address);

#endif
