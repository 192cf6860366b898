/* Allocates blocks in this process's segment, in units of ARENA_UNIT bytes. */
#ifndef ONC_RUNTIME_SHM_ARENA_H
#define ONC_RUNTIME_SHM_ARENA_H

#include "runtime/shm/segment.h"

/* Returns the index of the first unit, or -1 if the arena or /dev/shm has no room. */
ONC_EXPORT int onc_arena_take(size_t bytes);

/* The block is reused once peers have raised `*departures` to `readers`, or at once for NULL. */
ONC_EXPORT void onc_arena_give_back(int unit, const atomic_int *departures, int readers);

/* Each unit has a completion flag. Gives its offset in the segment and its address on the GPU. */
ONC_EXPORT CUresult onc_arena_flag(onc_gpu_t *gpu, int unit, uint32_t *offset,
                                   uint64_t *device_address);

void arena_stop(void);

#endif
