#include "collectives/core/layout.h"

#include <stdlib.h>

static bool extend_last_run(layout_t *layout)
{
    if (layout->run_count == 0) {
        return false;
    }
    run_t *run = &layout->runs[layout->run_count - 1];
    if (run->block_bytes != layout->open_bytes) {
        return false;
    }
    int64_t blocks = (int64_t)((layout->bytes - run->packed_start) / run->block_bytes);
    if (blocks == 1) {
        run->stride = layout->open_offset - run->offset;
    }
    return layout->open_offset == run->offset + blocks * run->stride;
}

static bool start_run(layout_t *layout)
{
    if (layout->run_count == layout->capacity) {
        size_t capacity = 2 * layout->capacity + 1;
        run_t *runs = reallocarray(layout->runs, capacity, sizeof *runs);
        if (runs == NULL) {
            return false;
        }
        layout->runs = runs;
        layout->capacity = capacity;
    }
    layout->runs[layout->run_count++] = (run_t){.offset = layout->open_offset,
                                                .block_bytes = layout->open_bytes,
                                                .packed_start = layout->bytes};
    return true;
}

bool layout_finish(layout_t *layout)
{
    if (layout->open_bytes > 0 && !extend_last_run(layout) && !start_run(layout)) {
        return false;
    }
    layout->address_bits |= (uint64_t)layout->open_offset | layout->open_bytes;
    layout->bytes += layout->open_bytes;
    layout->open_bytes = 0;
    return true;
}

bool layout_add(layout_t *layout, int64_t offset, uint64_t bytes)
{
    if (bytes > 0 && offset != layout->open_offset + (int64_t)layout->open_bytes) {
        if (!layout_finish(layout)) {
            return false;
        }
        layout->open_offset = offset;
    }
    layout->open_bytes += bytes;
    return true;
}
