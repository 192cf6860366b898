/*
 * On a periodic axis of one or two ranks, both neighbours are the same rank, and an older libnbc
 * delivers its two blocks crosswise. Our kernels follow the standard, and a program must get one
 * result whichever route a call takes.
 */
#include "collectives/routes/staged/stage.h"

#include "collectives/call/topology.h"

#include <stdlib.h>

static bool is_on_short_axis(ompi_communicator_t *comm, int block)
{
    int neighbor = topology_neighbor(comm, TOWARDS_SOURCES, block);
    return neighbor != MPI_PROC_NULL &&
           neighbor == topology_neighbor(comm, TOWARDS_SOURCES, block ^ 1);
}

bool short_axes_need_mending(const call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    if (!COMPAT_LIBNBC_CROSSES_BLOCKS || call->form == FORM_BLOCKING || !pattern->neighbors ||
        !pattern->sends_each || !topology_is_grid(call->comm)) {
        return false;
    }
    bool found = false;
    for (int block = 0; block < call->receive.blocks && !found; block += 2) {
        found = is_on_short_axis(call->comm, block);
    }
    return found;
}

/* Those releases have no large counts. libnbc copies the lists before it returns. */
int short_axes_call_lower(const call_t *call, ompi_request_t **request)
{
    size_t blocks = (size_t)call->receive.blocks;
    int *counts = calloc(2 * blocks, sizeof *counts);
    MPI_Aint *places = calloc(2 * blocks, sizeof *places);
    ompi_datatype_t **types = calloc(2 * blocks, sizeof(ompi_datatype_t *));
    int error = MPI_ERR_NO_MEM;
    if (counts != NULL && places != NULL && types != NULL) {
        call_t mended = *call;
        mended.kind = KIND_NEIGHBOR_ALLTOALLW;
        for (size_t i = 0; i < 2 * blocks; i++) {
            bool receives = i >= blocks;
            int index = (int)(i % blocks);
            const side_t *side = receives ? &call->receive : &call->send;
            block_t block =
                side_block(side, index ^ (receives && is_on_short_axis(call->comm, index)));
            counts[i] = (int)block.count;
            places[i] = (MPI_Aint)(block.base - (uintptr_t)side->buffer);
            types[i] = block.type;
        }
        mended.send.counts = (numbers_t){counts, false};
        mended.send.displacements = (numbers_t){places, true};
        mended.send.types = types;
        mended.receive.counts = (numbers_t){counts + blocks, false};
        mended.receive.displacements = (numbers_t){places + blocks, true};
        mended.receive.types = types + blocks;
        error = call_lower(&mended, request);
    }
    free(counts);
    free(places);
    free(types);
    return error;
}
