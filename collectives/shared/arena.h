/* Hands out the room in this process's segment. */
#ifndef ONC_SHARED_ARENA_H
#define ONC_SHARED_ARENA_H

#include "collectives/shared/segment.h"

/* Returns the first unit, or -1. */
int arena_take(size_t bytes);

/* The room is reused once `*departures`, which peers count up, reaches `readers`; or at once. */
void arena_give_back(int unit, const atomic_int *departures, int readers);

/* The flag that belongs to a unit: where it is in the segment, and how this GPU reaches it. */
CUresult arena_flag(onc_gpu_t *gpu, int unit, uint32_t *offset, uint64_t *device_address);

void arena_stop(void);

#endif
