/* The shared route: one rank runs a collective over the buffers of all ranks on its GPU. */
#ifndef ONC_SHARED_SHARED_H
#define ONC_SHARED_SHARED_H

#include "collectives/core/work.h"

/* The GPU's context is current. The flag is set when the results are there. */
CUresult shared_enqueue(const work_t *work, uint64_t flag);

void shared_start(void);
void shared_stop(void);

#endif
