/*
 * Loading kernels, making graphs, freeing, unregistering and unmapping wait for all of a context's
 * work, and hold up other threads' launches meanwhile. So they are done only while it is idle, and
 * while the gate keeps it so.
 */
#ifndef ONC_RUNTIME_CUDA_IDLE_H
#define ONC_RUNTIME_CUDA_IDLE_H

#include "runtime/cuda/gpu.h"

/* Returned in place of such a wait. The same call may succeed later. */
#define ONC_ERROR_BUSY CUDA_ERROR_DEVICE_UNAVAILABLE

/*
 * The patience for work that is done once. It is some milliseconds, once in each busy period, and
 * none after a few such periods in a row.
 */
#define ONC_FOR_SET_UP UINT64_MAX

/* The least patience: what an idle context needs to answer, or a kernel to end after its flag. */
#define ONC_BRIEFLY 0

/*
 * Closes the gate, and gives the context's work that many nanoseconds to end, ours included. If it
 * does, the result is true, and the gate stays closed until onc_idle_end. A context that is gone
 * counts as idle. Any thread may call this, and calls nest. The caller holds no lock of the GPU.
 */
ONC_EXPORT bool onc_idle_begin(onc_gpu_t *gpu, uint64_t patience);
ONC_EXPORT void onc_idle_end(void);

static inline void onc_idle_end_block(const bool *is_idle)
{
    if (*is_idle) {
        onc_idle_end();
    }
}

/* Defines `is_idle`. If that is true, the context stays idle until the end of the block. */
#define ONC_KEEP_IDLE(gpu, patience)                                                               \
    __attribute__((cleanup(onc_idle_end_block))) const bool is_idle = onc_idle_begin(gpu, patience)

/* While the context is kept idle: lets the threads that NCCL starts for us launch in it. */
ONC_EXPORT void onc_idle_admit_nccl(void);

/* Just before a capture begins, while there is no other. */
void idle_record_before_capture(onc_gpu_t *gpu);

/* Runs with the context current, if that is alive. */
typedef void (*onc_release_fn)(void *thing, bool context_alive);

enum {
    ONC_RELEASE_SOON = 16 << 20
};

/*
 * Calls `release` when the context is next found idle. Once the pending releases hold
 * ONC_RELEASE_SOON bytes, this looks itself.
 */
ONC_EXPORT void onc_release_when_idle(onc_gpu_t *gpu, onc_release_fn release, void *thing,
                                      size_t bytes);

#endif
