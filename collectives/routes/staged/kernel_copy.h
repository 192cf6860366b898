/*
 * Small transfers by a kernel, which is done sooner than a copy engine. That pays only on
 * a GPU that the rank has to itself, since processes take turns at running kernels.
 */
#ifndef ONC_ROUTES_STAGED_KERNEL_COPY_H
#define ONC_ROUTES_STAGED_KERNEL_COPY_H

#include "collectives/call/side.h"
#include "runtime/cuda/event.h"
#include "runtime/datatype/packing.h"
#include "runtime/memory/pinned.h"

/* The GPU's context is current for both. The side is not in managed memory. */
bool kernel_copy_fits(const side_t *side, pinned_t *packed);
CUresult kernel_copy_start(const side_t *side, const pinned_t *packed, direction_t direction,
                           onc_stream_t stream, onc_event_t *event);

#endif
