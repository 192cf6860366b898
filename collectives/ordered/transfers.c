/* A collective that only moves data, as this rank's messages. */
#include "collectives/ordered/parts.h"

int transfer_count(const ordered_call_t *call, towards_t towards)
{
    ompi_communicator_t *comm = call->call.comm;
    return patterns[call->call.kind].neighbors ? topology_degree(comm, towards)
                                               : ompi_comm_size(comm);
}

transfer_t transfer_at(const ordered_call_t *call, towards_t towards, int index)
{
    const pattern_t *pattern = &patterns[call->call.kind];
    ompi_communicator_t *comm = call->call.comm;
    bool sends = towards == TOWARDS_DESTINATIONS;
    const side_t *side = sends ? &call->buffers.input.side : &call->buffers.output.side;
    int rank = ompi_comm_rank(comm);
    int peer = index;
    if (pattern->neighbors) {
        /* What goes down an axis arrives from above, also where both ways lead to one rank. */
        index ^= !sends && topology_is_grid(comm);
        peer = topology_neighbor(comm, towards, index);
    }
    bool stays = peer == rank && (call->call.in_place || pattern->from_root);
    if (peer == MPI_PROC_NULL || stays ||
        !pattern_connects(pattern, call->call.root, sends ? rank : peer, sends ? peer : rank)) {
        return (transfer_t){0};
    }
    bool has_each = sends ? pattern->sends_each : pattern->receives_each;
    block_t block = side_block(side, has_each ? index : 0);
    return (transfer_t){peer, block_start(block), block_bytes(block)};
}
