/*
 * Small transfers by a kernel, which is done in half the time of a copy engine. That pays only on
 * a GPU that the rank has to itself, since processes take turns at running kernels.
 */
#ifndef ONC_STAGED_EXPRESS_H
#define ONC_STAGED_EXPRESS_H

#include "collectives/core/marker.h"
#include "collectives/core/packing.h"
#include "collectives/staged/pinned.h"

/* The GPU's context is current for both. The side is not in managed memory. */
bool express_fits(const side_t *side, pinned_t *packed);
CUresult express_start(const side_t *side, const pinned_t *packed, direction_t direction,
                       onc_stream_t stream, marker_t *marker);

#endif
