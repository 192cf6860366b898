#include "collectives/call/overlap.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    bounds_t bounds;
    bool written;
} access_range_t;

static overlap_t reduction_overlap(const call_t *call, const side_t *input, const side_t *output)
{
    uintptr_t own_share =
        (uintptr_t)input->buffer + call->result_start * (uintptr_t)type_extent(input->type);
    if ((uintptr_t)output->buffer == own_share) {
        return OVERLAP_NONE;
    }
    return output->buffer == input->buffer ? OVERLAP_IN_PLACE : OVERLAP_OTHER;
}

static int by_start(const void *one, const void *other)
{
    uintptr_t a = ((const access_range_t *)one)->bounds.low;
    uintptr_t b = ((const access_range_t *)other)->bounds.low;
    return (a > b) - (a < b);
}

static bool any_read_and_written(access_range_t *ranges, size_t count)
{
    uintptr_t ends[2] = {0, 0}; /* of what has been read so far, and of what has been written */
    qsort(ranges, count, sizeof *ranges, by_start);
    for (const access_range_t *range = ranges; range < ranges + count; range++) {
        if (range->bounds.low < ends[!range->written]) {
            return true;
        }
        ends[range->written] = MAX(ends[range->written], range->bounds.high);
    }
    return false;
}

/* Whether the block that goes to `peer` is exactly the one that comes from it. */
static bool is_exchanged_in_place(const call_t *call, block_t sent, const side_t *output, int peer)
{
    block_t received = side_block(output, patterns[call->kind].receives_each ? peer : 0);
    return block_bytes(sent) == block_bytes(received) && block_start(sent) == block_start(received);
}

static overlap_t blocks_overlap(const call_t *call, const side_t *input, const side_t *output,
                                access_range_t *ranges)
{
    const pattern_t *pattern = &patterns[call->kind];
    int rank = ompi_comm_rank(call->comm);
    overlap_t overlap = OVERLAP_NONE;
    size_t count = 0;
    for (int i = 0; i < input->blocks; i++) {
        block_t block = side_block(input, i);
        int peer = pattern->sends_each ? i : rank;
        if (block_bytes(block) == 0 || side_lacks(input, i)) {
            continue;
        }
        if (!pattern->neighbors && (peer == rank || pattern->receives_each) &&
            is_exchanged_in_place(call, block, output, peer)) {
            overlap = peer != rank ? OVERLAP_IN_PLACE : overlap;
        } else {
            ranges[count++] = (access_range_t){onc_block_bounds(block), false};
        }
    }
    for (int i = 0; i < output->blocks; i++) {
        block_t block = side_block(output, i);
        if (block_bytes(block) > 0 && !side_lacks(output, i)) {
            ranges[count++] = (access_range_t){onc_block_bounds(block), true};
        }
    }
    return any_read_and_written(ranges, count) ? OVERLAP_OTHER : overlap;
}

overlap_t overlap_find(const call_t *call, const side_t *input, const side_t *output)
{
    bounds_t read = side_bounds(input);
    bounds_t written = side_bounds(output);
    if (read.high <= written.low || written.high <= read.low) {
        return OVERLAP_NONE;
    }
    if (patterns[call->kind].reduces) {
        return reduction_overlap(call, input, output);
    }
    access_range_t *ranges = calloc((size_t)input->blocks + (size_t)output->blocks, sizeof *ranges);
    overlap_t overlap =
        ranges != NULL ? blocks_overlap(call, input, output, ranges) : OVERLAP_OTHER;
    free(ranges);
    return overlap;
}
