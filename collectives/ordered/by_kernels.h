/* Within a node, by the exchange kernel. The GPU's context is current. */
#ifndef ONC_ORDERED_BY_KERNELS_H
#define ONC_ORDERED_BY_KERNELS_H

#include "collectives/ordered/state.h"

CUresult by_kernels_enqueue(const stream_comm_t *self, const ordered_call_t *call);

#endif
