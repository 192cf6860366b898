/* Where a message's data lies. */
#ifndef ONC_MESSAGES_LOCATION_H
#define ONC_MESSAGES_LOCATION_H

#include "runtime/observe/send_reasons.h"
#include "runtime/transfer/end.h"

typedef struct {
    onc_pointer_t pointer; /* of the first device allocation that it is in */
    onc_gpu_t *gpu;        /* NULL if `failure` says why not */
    CUresult failure;
    bounds_t bounds;
    bool dense;
} location_t;

/* False if the block is empty or in host memory. */
bool locate(block_t block, location_t *location);

/*
 * The same for a message that is about to start. An allocation cannot be freed while a message uses
 * it, so CUDA is not asked about the last one again until locations_forget.
 */
bool locate_message(block_t block, bool is_send, location_t *location);
void locations_forget(void);

/* Whether that many bytes of it are all in one allocation, which a kernel can then work on. */
static inline bool location_holds(const location_t *location, size_t bytes)
{
    uintptr_t high = location->dense ? location->bounds.low + bytes : location->bounds.high;
    return location->bounds.low >= location->pointer.base &&
           high <= location->pointer.base + location->pointer.size;
}

static inline onc_memory_t location_memory(const location_t *location)
{
    return location->pointer.managed ? ONC_MANAGED : ONC_DEVICE;
}

/* The block as the end of an unattended transfer. It must all be in one allocation. */
CUresult location_describe(const location_t *location, block_t block, onc_end_t *end);

send_reason_t reason_for(CUresult result, send_reason_t otherwise);

#endif
