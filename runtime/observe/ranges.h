/* NVTX ranges, which Nsight Systems draws beside the kernels. */
#ifndef ONC_RUNTIME_OBSERVE_RANGES_H
#define ONC_RUNTIME_OBSERVE_RANGES_H

#include "runtime/observe/observation.h"

/* Loads the profiler's library, if one is attached. Call it before any thread begins a range. */
void ranges_start(void);

uint64_t range_begin(const observation_t *observation);
void range_end(uint64_t range);

#endif
