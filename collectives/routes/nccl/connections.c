#include "collectives/routes/nccl/connections.h"

#include "runtime/memory/scratch.h"
#include "runtime/util/invariant.h"

#include <sys/param.h>

enum {
    SMALLEST_SIZE = 4 << 10 /* below this, latency alone chooses the algorithm */
};

void connections_want_nothing(connections_t *known)
{
    for (int peer = 0; known->wants_links && peer < known->peers; peer++) {
        known->links[peer].wanted = 0;
    }
    known->wants_links = false;
    known->wanted_count = 0;
    known->oversize.sizes = 0;
}

void connections_want_link(connections_t *known, int peer, unsigned direction)
{
    link_t *link = &known->links[peer];
    if (peer != known->rank && (link->connected & direction) == 0) {
        link->wanted |= direction;
        known->wants_links = true;
    }
}

static uint64_t *sizes_of(connections_t *known, nccl_shape_t shape)
{
    return &known->sizes[shape.call][shape.type][shape.op];
}

static uint64_t size_bit(uint64_t bytes)
{
    return UINT64_C(1) << (64 - __builtin_clzll(MAX(bytes, SMALLEST_SIZE) - 1));
}

void connections_want_call(connections_t *known, nccl_shape_t shape, uint64_t bytes)
{
    /* These two have only the ring, so one size stands for all. */
    bool has_choice = shape.call != CALL_REDUCE && shape.call != CALL_BROADCAST;
    uint64_t size = size_bit(has_choice ? bytes : 0);
    uint64_t unknown = ~*sizes_of(known, shape);
    if ((size & unknown) == 0) {
        return;
    }
    uint64_t largest = MIN(size, size_bit(onc_scratch_share(1)));
    uint64_t missing = (2 * largest - SMALLEST_SIZE) & unknown;
    if (missing != 0) {
        INVARIANT(known->wanted_count < MOST_SHAPES);
        known->wanted[known->wanted_count++] = (wanted_t){shape, missing};
    }
    if (size > largest) {
        known->oversize = (wanted_t){shape, size};
    }
}

void connections_want_broadcast(connections_t *known)
{
    connections_want_call(known, (nccl_shape_t){CALL_BROADCAST, ncclUint8, ncclSum, 1}, 0);
}

void connections_confirm(connections_t *known)
{
    for (int peer = 0; peer < known->peers; peer++) {
        known->links[peer].connected |= known->links[peer].wanted;
    }
    for (int i = 0; i < known->wanted_count; i++) {
        *sizes_of(known, known->wanted[i].shape) |= known->wanted[i].sizes;
    }
}

bool connections_take_oversize(connections_t *known)
{
    if (known->oversize.sizes == 0) {
        return false;
    }
    *sizes_of(known, known->oversize.shape) |= known->oversize.sizes;
    known->oversize.sizes = 0;
    return true;
}
