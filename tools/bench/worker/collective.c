#include "tools/bench/worker/collective.h"

#include "tools/bench/worker/exchange.h"
#include "tools/bench/worker/job.h"

#include <mpi-ext.h>
#include <stdlib.h>
#include <string.h>

#if OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(Name) MPI_##Name##_init
#else
#define PERSISTENT(Name) MPIX_##Name##_init
#endif

#define REDUCTION(count) call->input, call->output, count, call->type, call->op
#define SEND call->input, call->count, call->type
#define RECEIVE call->output, call->count, call->type
#define SEND_V call->input, call->counts, call->displacements, call->type
#define RECEIVE_V call->output, call->counts, call->displacements, call->type
#define SIDE_W(buffer) buffer, call->counts, call->byte_displacements, call->types
#define RING_W(buffer) buffer, call->counts, call->ring_displacements, call->types

#define COLLECTIVES(X)                                                                             \
    X(allreduce, Allreduce, ALLREDUCE, REDUCTION(call->count))                                     \
    X(bcast, Bcast, BCAST, RECEIVE, ROOT)                                                          \
    X(reduce, Reduce, REDUCE, REDUCTION(call->count), ROOT)                                        \
    X(reduce_scatter, Reduce_scatter, REDUCE_SCATTER, REDUCTION(call->counts))                     \
    X(reduce_scatter_block, Reduce_scatter_block, REDUCE_SCATTER, REDUCTION(call->count))          \
    X(allgather, Allgather, ALLGATHER, SEND, RECEIVE)                                              \
    X(allgatherv, Allgatherv, ALLGATHER, SEND, RECEIVE_V)                                          \
    X(alltoall, Alltoall, ALLTOALL, SEND, RECEIVE)                                                 \
    X(alltoallv, Alltoallv, ALLTOALL, SEND_V, RECEIVE_V)                                           \
    X(alltoallw, Alltoallw, ALLTOALL, SIDE_W(call->input), SIDE_W(call->output))                   \
    X(gather, Gather, GATHER, SEND, RECEIVE, ROOT)                                                 \
    X(gatherv, Gatherv, GATHER, SEND, RECEIVE_V, ROOT)                                             \
    X(scatter, Scatter, SCATTER, SEND, RECEIVE, ROOT)                                              \
    X(scatterv, Scatterv, SCATTER, SEND_V, RECEIVE, ROOT)                                          \
    X(scan, Scan, SCAN, REDUCTION(call->count))                                                    \
    X(exscan, Exscan, EXSCAN, REDUCTION(call->count))                                              \
    X(neighbor_allgather, Neighbor_allgather, NEIGHBOR_ALLGATHER, SEND, RECEIVE)                   \
    X(neighbor_allgatherv, Neighbor_allgatherv, NEIGHBOR_ALLGATHER, SEND, RECEIVE_V)               \
    X(neighbor_alltoall, Neighbor_alltoall, NEIGHBOR_ALLTOALL, SEND, RECEIVE)                      \
    X(neighbor_alltoallv, Neighbor_alltoallv, NEIGHBOR_ALLTOALL, SEND_V, RECEIVE_V)                \
    X(neighbor_alltoallw, Neighbor_alltoallw, NEIGHBOR_ALLTOALL, RING_W(call->input),              \
      RING_W(call->output))

#define DEFINE_ISSUE(name, Name, shape, ...)                                                       \
    static void issue_##name(call_t *call, form_t form)                                            \
    {                                                                                              \
        if (form == FORM_BLOCKING)                                                                 \
            MPI_##Name(__VA_ARGS__, call->comm);                                                   \
        else if (form == FORM_NONBLOCKING)                                                         \
            MPI_I##name(__VA_ARGS__, call->comm, &call->request);                                  \
        else                                                                                       \
            PERSISTENT(Name)(__VA_ARGS__, call->comm, MPI_INFO_NULL, &call->request);              \
    }
COLLECTIVES(DEFINE_ISSUE)

#define TABLE_ROW(name, Name, shape, ...) {#name, SHAPE_##shape, issue_##name},
static const collective_t collectives[] = {{"ping-pong", SHAPE_PING_PONG, issue_ping_pong},
                                           {"ring", SHAPE_RING, issue_ring},
                                           {"halo", SHAPE_HALO, issue_halo},
                                           {"faces", SHAPE_FACES, issue_faces},
                                           COLLECTIVES(TABLE_ROW)};

const collective_t *collective_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(collectives); i++)
        if (strcmp(collectives[i].name, name) == 0)
            return &collectives[i];
    fail("no collective is called '%s'", name);
}

/* Changes a result that starts out as a copy of the root's input. */
static void describe_output(shape_t shape, unsigned rank, unsigned ranks, pattern_t *output)
{
    if (shape == SHAPE_ALLREDUCE || shape == SHAPE_REDUCE || shape == SHAPE_REDUCE_SCATTER)
        output->summed = ranks;
    if (shape == SHAPE_SCAN || shape == SHAPE_EXSCAN)
        output->summed = rank + (shape == SHAPE_SCAN);
    if (shape == SHAPE_REDUCE_SCATTER || shape == SHAPE_ALLTOALL || shape == SHAPE_SCATTER)
        output->offset = rank * output->block;

    bool from_each = shape == SHAPE_ALLGATHER || shape == SHAPE_GATHER || shape == SHAPE_ALLTOALL;
    output->count = from_each ? ranks * output->block : output->block;
    if (rank == ROOT ? shape == SHAPE_BCAST || shape == SHAPE_EXSCAN
                     : shape == SHAPE_REDUCE || shape == SHAPE_GATHER)
        output->count = 0;
}

size_t describe_buffers(shape_t shape, int rank, int ranks, pattern_t *input, pattern_t *output)
{
    bool divided = shape == SHAPE_REDUCE_SCATTER || shape == SHAPE_ALLTOALL;
    size_t block = divided ? input->count / (size_t)ranks : input->count;
    input->summed = 1;
    *output = *input;
    output->block = block;
    describe_output(shape, (unsigned)rank, (unsigned)ranks, output);

    input->first = (unsigned)rank;
    input->block = divided || shape == SHAPE_SCATTER ? block * (size_t)ranks : block;
    bool only_root_sends = shape == SHAPE_BCAST || shape == SHAPE_SCATTER;
    input->count = only_root_sends && rank != ROOT ? 0 : input->block;
    return block;
}

void call_describe(call_t *call, size_t count, MPI_Datatype type, int ranks)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    call->count = (int)count;
    call->type = type;
    call->ring_displacements[1] = (MPI_Aint)count * extent;
    call->counts = allocate((size_t)ranks, sizeof(int));
    call->displacements = allocate((size_t)ranks, sizeof(int));
    call->byte_displacements = allocate((size_t)ranks, sizeof(int));
    call->types = allocate((size_t)ranks, sizeof(MPI_Datatype));
    for (int rank = 0; rank < ranks; rank++) {
        call->counts[rank] = call->count;
        call->displacements[rank] = (int)(count * (size_t)rank);
        call->byte_displacements[rank] = (int)(count * (size_t)rank * (size_t)extent);
        call->types[rank] = type;
    }
}

void call_release(call_t *call)
{
    free(call->counts);
    free(call->displacements);
    free(call->byte_displacements);
    free(call->types);
    free(call->exchange);
}
