#include "collectives/core/side.h"

#include "opal/datatype/opal_convertor.h"

#include <sys/uio.h>

bounds_t block_bounds(block_t block)
{
    ptrdiff_t to_last = (ptrdiff_t)(block.count - 1) * type_extent(block.type);
    ptrdiff_t low = block.type->super.true_lb + (to_last < 0 ? to_last : 0);
    ptrdiff_t high = block.type->super.true_ub + (to_last > 0 ? to_last : 0);
    return (bounds_t){block.base + (uintptr_t)low, block.base + (uintptr_t)high};
}

bool block_walk(block_t block, bool (*visit)(void *state, uintptr_t address, size_t bytes),
                void *state)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &block.type->super,
                                             block.count, NULL, 0, &convertor);
    bool going = true;
    for (int finished = 0; going && finished == 0;) {
        struct iovec pieces[256];
        uint32_t count = sizeof pieces / sizeof *pieces;
        size_t bytes = 0;
        finished = opal_convertor_raw(&convertor, pieces, &count, &bytes);
        for (uint32_t i = 0; going && i < count; i++) {
            going = visit(state, block.base + (uintptr_t)pieces[i].iov_base, pieces[i].iov_len);
        }
    }
    OBJ_DESTRUCT(&convertor);
    return going;
}

side_t side_of_block(block_t block)
{
    return (side_t){
        .buffer = (const void *)block.base, .blocks = 1, .count = block.count, .type = block.type};
}

side_t side_joined(const side_t *side)
{
    side_t joined = *side;
    if (side->counts == NULL && side->blocks > 1 && side->absent == 0) {
        joined.count *= (size_t)side->blocks;
        joined.blocks = 1;
    }
    return joined;
}

size_t side_bytes(const side_t *side)
{
    if (side->blocks > 0 && side->counts == NULL) {
        return (size_t)side->blocks * block_bytes(side_block(side, 0));
    }
    size_t bytes = 0;
    for (int i = 0; i < side->blocks; i++) {
        bytes += block_bytes(side_block(side, i));
    }
    return bytes;
}
