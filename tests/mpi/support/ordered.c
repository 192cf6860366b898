#include "tests/mpi/support/ordered.h"

MPI_Comm stream_comm_of(MPI_Comm parent, CUstream stream)
{
    MPI_Info info;
    MPIX_Stream made, found;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof(CUstream));
    CHECK(MPIX_Stream_create(info, &made) == MPI_SUCCESS, "no MPIX_Stream");
    MPI_Info_free(&info);
    CHECK(MPIX_Stream_comm_create(parent, made, &comm) == MPI_SUCCESS, "no stream communicator");
    MPIX_Comm_get_stream(comm, 0, &found);
    CHECK(found == made, "the communicator has another stream");
    MPIX_Stream_free(&made);
    CHECK(made == MPIX_STREAM_NULL, "the handle is still set");
    return comm;
}

CUstream stream_new(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

int sum_enqueue(const sum_t *sum, MPI_Comm comm)
{
    return MPIX_Allreduce_enqueue(sum->send.data, sum->receive.data, sum->count, MPI_UINT32_T,
                                  MPI_SUM, comm);
}

void capture_begin(CUstream stream)
{
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec capture_end(CUstream stream)
{
    CUgraph graph;
    CUgraphExec executable;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiate(&executable, graph, 0));
    CU(cuGraphDestroy(graph));
    return executable;
}
