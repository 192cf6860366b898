/* Copies between one side's device memory and its packed data in host memory. */
#ifndef ONC_STAGED_TRANSFER_H
#define ONC_STAGED_TRANSFER_H

#include "collectives/core/marker.h"
#include "collectives/core/packing.h"
#include "collectives/staged/pinned.h"

/* The marker is reached when the data is there. For `may_use_kernel`, see express.h. */
CUresult transfer_start(const side_t *side, pinned_t *packed, direction_t direction,
                        bool may_use_kernel, marker_t *marker);

#endif
