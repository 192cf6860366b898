#include "tests/mpi/trial/call.h"

const char *collective_name(collective_t collective)
{
    // clang-format off
    static const char *const names[] = {
        "Allreduce", "Reduce", "Reduce_scatter", "Reduce_scatter_block", "Scan", "Exscan", "Bcast",
        "Allgather", "Allgatherv", "Gather", "Gatherv", "Scatter", "Scatterv", "Alltoall",
        "Alltoallv", "Alltoallw", "Neighbor_allgather", "Neighbor_allgatherv", "Neighbor_alltoall",
        "Neighbor_alltoallv", "Neighbor_alltoallw"};
    // clang-format on
    return names[collective];
}

const char *form_name(form_t form)
{
    static const char *const names[] = {"blocking", "nonblocking", "persistent"};
    return names[form];
}

#define IN_FORM(Name, name, ...)                                                                   \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__, comm)                                         \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, comm, request)                               \
                           : PERSISTENT(Name)(__VA_ARGS__, comm, MPI_INFO_NULL, request))
#define EVEN(side) side, call->side.counts[0], call->side.types[0]
#define UNEVEN(side) side, call->side.counts, call->side.places, call->side.types[0]
#define TYPED(side, places) side, call->side.counts, call->side.places, call->side.types
#define REDUCING send, EVEN(receive), call->op

int call_make(const call_t *call, form_t form, const void *send, void *receive, MPI_Comm comm,
              MPI_Request *request)
{
    switch (call->collective) {
    case ALLREDUCE:
        return IN_FORM(Allreduce, allreduce, REDUCING);
    case REDUCE:
        return IN_FORM(Reduce, reduce, REDUCING, call->root);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, reduce_scatter, send, receive, call->receive.counts,
                       call->receive.types[0], call->op);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(Reduce_scatter_block, reduce_scatter_block, REDUCING);
    case SCAN:
        return IN_FORM(Scan, scan, REDUCING);
    case EXSCAN:
        return IN_FORM(Exscan, exscan, REDUCING);
    case BCAST:
        return IN_FORM(Bcast, bcast, EVEN(receive), call->root);
    case ALLGATHER:
        return IN_FORM(Allgather, allgather, EVEN(send), EVEN(receive));
    case ALLGATHERV:
        return IN_FORM(Allgatherv, allgatherv, EVEN(send), UNEVEN(receive));
    case GATHER:
        return IN_FORM(Gather, gather, EVEN(send), EVEN(receive), call->root);
    case GATHERV:
        return IN_FORM(Gatherv, gatherv, EVEN(send), UNEVEN(receive), call->root);
    case SCATTER:
        return IN_FORM(Scatter, scatter, EVEN(send), EVEN(receive), call->root);
    case SCATTERV:
        return IN_FORM(Scatterv, scatterv, UNEVEN(send), EVEN(receive), call->root);
    case ALLTOALL:
        return IN_FORM(Alltoall, alltoall, EVEN(send), EVEN(receive));
    case ALLTOALLV:
        return IN_FORM(Alltoallv, alltoallv, UNEVEN(send), UNEVEN(receive));
    case ALLTOALLW:
        return IN_FORM(Alltoallw, alltoallw, TYPED(send, places), TYPED(receive, places));
    case NEIGHBOR_ALLGATHER:
        return IN_FORM(Neighbor_allgather, neighbor_allgather, EVEN(send), EVEN(receive));
    case NEIGHBOR_ALLGATHERV:
        return IN_FORM(Neighbor_allgatherv, neighbor_allgatherv, EVEN(send), UNEVEN(receive));
    case NEIGHBOR_ALLTOALL:
        return IN_FORM(Neighbor_alltoall, neighbor_alltoall, EVEN(send), EVEN(receive));
    case NEIGHBOR_ALLTOALLV:
        return IN_FORM(Neighbor_alltoallv, neighbor_alltoallv, UNEVEN(send), UNEVEN(receive));
    default:
        return IN_FORM(Neighbor_alltoallw, neighbor_alltoallw, TYPED(send, byte_places),
                       TYPED(receive, byte_places));
    }
}
