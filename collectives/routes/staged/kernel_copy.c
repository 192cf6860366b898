#include "collectives/routes/staged/kernel_copy.h"

#include "runtime/kernels/launcher.h"
#include "runtime/kernels/replay.h"

enum {
    LARGEST = 32 << 10,
    FLAG_OFFSET = LARGEST + 128 /* in the pinned block, clear of the data's cache lines */
};

_Static_assert(FLAG_OFFSET + sizeof(uint64_t) <= SMALLEST_PINNED,
               "every block has room for a flag");

bool kernel_copy_fits(const side_t *side, pinned_t *packed)
{
    bool fits = side->absent == 0 && side_bytes(side) <= LARGEST && packed->bytes <= LARGEST &&
                side->blocks <= BATCH_TASKS;
    for (int i = 0; fits && i < side->blocks; i++) {
        fits = block_is_dense(side_block(side, i));
    }
    return fits && onc_pinned_pin(packed) == CUDA_SUCCESS;
}

CUresult kernel_copy_start(const side_t *side, const pinned_t *packed, direction_t direction,
                           onc_stream_t stream, onc_event_t *event)
{
    bool down = direction == TO_PACKED;
    launcher_t launcher;
    onc_launcher_open(&launcher, packed->gpu, stream, NULL);
    launcher.graph_after = GRAPH_AFTER;
    launcher.writes_to_host = down;
    uint64_t place = packed->device_address;
    for (int i = 0; i < side->blocks; i++) {
        block_t block = side_block(side, i);
        uint64_t own = block_start(block);
        onc_launcher_add_copy(&launcher, block_bytes(block), down ? own : place,
                              down ? place : own);
        place += block_bytes(block);
    }
    onc_event_watch_flag(event, packed->gpu, stream, (void *)(packed->memory + FLAG_OFFSET));
    CUresult result = onc_launcher_close(&launcher, packed->device_address + FLAG_OFFSET);
    if (result != CUDA_SUCCESS) {
        onc_event_clear(event);
    }
    return result;
}
