/* Whether a kernel of the application's, or of a peer's, could keep ours off the GPU. */
#ifndef ONC_RUNTIME_TRANSFER_STALLS_H
#define ONC_RUNTIME_TRANSFER_STALLS_H

#include "runtime/cuda/gpu.h"

bool stalls_are_possible(const onc_gpu_t *gpu);

/* Counts work that is under way without a claim, and so could not be withdrawn. */
void stalls_count_unclaimed(int change);

/* See onc_listener_t in cuda/hooks.h. */
void stalls_hear_of_side_work(void);

#endif
