/* The accelerator's patches to Open MPI's transports within a node. docs/compat.md lists them. */
#ifndef ONC_COMPAT_TRANSPORTS_H
#define ONC_COMPAT_TRANSPORTS_H

#include "compat/version.h"
#include "runtime/cuda/gpu.h"

/* Calls `hook` once a rank knows its place on the node, and before any transport starts CUDA. */
void compat_before_transports_start(void (*hook)(void));

/*
 * The others are called from the accelerator's create_stream. btl/smcuda calls that while it
 * starts, and pml/ob1 calls it once all transports have started.
 */

/*
 * If btl/smcuda is starting, asks `wanted` whether it may run. A true result means that
 * create_stream must fail, which makes btl/smcuda switch itself off.
 */
bool compat_smcuda_must_stay_off(bool (*wanted)(void));

/*
 * Makes btl/smcuda's registration caches work in the right CUDA context, and never in a destroyed
 * one. `wait_for_work` runs before a send buffer is exported, and returns an OPAL status.
 */
#if COMPAT_ALLOWS_SMCUDA
void compat_guard_ipc_caches(int (*wait_for_work)(onc_gpu_t *gpu));
#else
#define compat_guard_ipc_caches(wait_for_work) (void)(wait_for_work)
#endif

/* False while btl/smcuda is the caller. */
bool compat_transports_have_started(void);

/* Stops btl/self and btl/sm from writing to a device buffer with the CPU, or past its end. */
void compat_guard_single_copy(void);

#endif
