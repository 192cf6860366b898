/* A kernel with its grid and a copy of its argument. Callers hold the lock. */
#ifndef ONC_SIM_CUDA_LAUNCH_H
#define ONC_SIM_CUDA_LAUNCH_H

#include "tests/sim/cuda/core.h"

typedef struct launch launch_t;

/* The caller frees what these two make. */
CUresult sim_launch_describe(const CUDA_KERNEL_NODE_PARAMS *given, launch_t **launch);
launch_t *sim_launch_copy(const launch_t *launch);

CUresult sim_launch_enqueue(const launch_t *launch, CUstream handle);

#endif
