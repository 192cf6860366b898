/*
 * Loading kernels, making graphs, freeing, unregistering and unmapping wait for all of a context's
 * work, and hold up other threads' launches meanwhile. So they are done only while it is idle.
 */
#ifndef ONC_RUNTIME_CUDA_IDLE_H
#define ONC_RUNTIME_CUDA_IDLE_H

#include "runtime/cuda/gpu.h"

/* Returned in place of such a wait. The same call may succeed later. */
#define ONC_ERROR_BUSY CUDA_ERROR_DEVICE_UNAVAILABLE

/*
 * Whether all of the context's work has finished, ours included. The first call in a busy period
 * gives that work some milliseconds. Call it only within an MPI call and before rare work, because
 * it spoils a capture that is open on a non-blocking stream. The caller holds no lock of the GPU.
 */
ONC_EXPORT bool onc_gpu_idle(onc_gpu_t *gpu);

/* Whether that has ever been asked. Until then, idle_await cannot work. */
static inline bool onc_gpu_idle_was_tested(const onc_gpu_t *gpu)
{
    return gpu->parts[ONC_PART_IDLE] != NULL;
}

/* Makes onc_gpu_idle say no on this thread, which runs MPI's code outside MPI calls. */
ONC_EXPORT void onc_idle_never_test(void);
ONC_EXPORT bool onc_idle_is_never_tested(void);

/*
 * The idle test for a thread of our own. It spoils no capture, but blocks while the context is
 * busy. Once that is idle, the result is what `confirm` returns, unless it is NULL.
 */
bool idle_await(onc_gpu_t *gpu, bool (*confirm)(void));

/* Within an MPI call: lets idle_await work again after many busy periods. `gpu` may be NULL. */
ONC_EXPORT void onc_idle_rearm(onc_gpu_t *gpu);

/* Runs with the context current, if that is alive. */
typedef void (*onc_release_fn)(void *thing, bool context_alive);

enum {
    ONC_RELEASE_SOON = 16 << 20
};

/*
 * Calls `release` after the next idle test that succeeds. Once the pending releases hold
 * ONC_RELEASE_SOON bytes, this makes such a test itself.
 */
ONC_EXPORT void onc_release_when_idle(onc_gpu_t *gpu, onc_release_fn release, void *thing,
                                      size_t bytes);

#endif
