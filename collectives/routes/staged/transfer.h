/* Copies between one side's device memory and its packed data in host memory. */
#ifndef ONC_ROUTES_STAGED_TRANSFER_H
#define ONC_ROUTES_STAGED_TRANSFER_H

#include "collectives/call/side.h"
#include "runtime/cuda/event.h"
#include "runtime/datatype/packing.h"
#include "runtime/memory/pinned.h"

/* The event is reached when the data is there. For `may_use_kernel`, see kernel_copy.h. */
CUresult transfer_start(const side_t *side, pinned_t *packed, direction_t direction,
                        bool may_use_kernel, onc_event_t *event);

#endif
