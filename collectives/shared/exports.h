/* The allocations of this process that peers may map, and noticing when they are freed. */
#ifndef ONC_SHARED_EXPORTS_H
#define ONC_SHARED_EXPORTS_H

#include "collectives/shared/segment.h"

/* Gives the allocation's index in the segment, which holds until export_release. */
CUresult export_acquire(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index);
void export_release(int index);

/* Tells peers to unmap what the application has freed. */
void exports_sweep(void);

/* Whether peers still hold such memory. One that takes over a second is not waited for. */
bool exports_returning(void);

void exports_stop(void);

#endif
