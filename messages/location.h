/* Where a message's data lies. */
#ifndef ONC_MESSAGES_LOCATION_H
#define ONC_MESSAGES_LOCATION_H

#include "runtime/observe/send_reasons.h"
#include "runtime/transfer/end.h"

typedef struct {
    block_t block;
    size_t bytes; /* that are moved, from its start */
    bounds_t bounds;
    bool dense;
    onc_pointer_t pointer;
    onc_gpu_t *gpu;
} location_t;

/* False unless those bytes are all in one device allocation, which a kernel can then work on. */
bool locate(block_t block, size_t bytes, location_t *location);

/* As the end of a transfer that begins at byte `first` of the data. */
static inline onc_end_t location_end(const location_t *location, size_t first)
{
    onc_end_t end =
        end_of_block(location->block, location->pointer.managed ? ONC_MANAGED : ONC_DEVICE);
    end.data.first = first;
    return end;
}

send_reason_t reason_for(CUresult result, send_reason_t otherwise);

#endif
