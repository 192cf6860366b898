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

/* Whether create_stream must fail, which makes btl/smcuda switch itself off. */
bool compat_smcuda_must_stay_off(void);

/* Stops btl/self and btl/sm from writing to a device buffer with the CPU, or past its end. */
void compat_guard_single_copy(void);

#endif
