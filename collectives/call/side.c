#include "collectives/call/side.h"

#include <sys/param.h>

side_t side_joined(const side_t *side)
{
    side_t joined = *side;
    if (!side_is_listed(side) && side->blocks > 1 && side->absent == 0) {
        joined.count *= (size_t)side->blocks;
        joined.blocks = 1;
    }
    return joined;
}

size_t side_bytes(const side_t *side)
{
    if (side->blocks > 0 && !side_is_listed(side)) {
        return (size_t)side->blocks * block_bytes(side_block(side, 0));
    }
    size_t bytes = 0;
    for (int i = 0; i < side->blocks; i++) {
        bytes += block_bytes(side_block(side, i));
    }
    return bytes;
}

size_t side_longest(const side_t *side)
{
    size_t longest = 0;
    for (int i = 0; i < (side_is_listed(side) ? side->blocks : MIN(side->blocks, 1)); i++) {
        longest = MAX(longest, block_bytes(side_block(side, i)));
    }
    return longest;
}

bounds_t side_bounds(const side_t *side)
{
    side_t joined = side_joined(side);
    bounds_t all = {UINTPTR_MAX, 0};
    for (int i = 0; i < joined.blocks; i++) {
        block_t block = side_block(&joined, i);
        if (block_bytes(block) > 0 && !side_lacks(side, i)) {
            bounds_t bounds = onc_block_bounds(block);
            all = (bounds_t){MIN(all.low, bounds.low), MAX(all.high, bounds.high)};
        }
    }
    return all;
}
