#include "runtime/datatype/block.h"

#include "opal/datatype/opal_convertor.h"

#include <sys/uio.h>

bounds_t onc_block_bounds(block_t block)
{
    ptrdiff_t to_last = (ptrdiff_t)(block.count - 1) * type_extent(block.type);
    ptrdiff_t low = block.type->super.true_lb + (to_last < 0 ? to_last : 0);
    ptrdiff_t high = block.type->super.true_ub + (to_last > 0 ? to_last : 0);
    return (bounds_t){block.base + (uintptr_t)low, block.base + (uintptr_t)high};
}

bool onc_block_walk(block_t block, bool (*visit)(void *state, uintptr_t address, size_t bytes),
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
