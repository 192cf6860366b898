/* Each call passes its arguments to the plug-in, which may ask for the blocking form instead. */
#include "streams/objects.h"

#include <stddef.h>

static int enqueue(MPI_Comm comm, const char *name, enqueue_call_t call)
{
    const attachment_t *attachment = attachment_of(comm);
    if (attachment == NULL || attachment->state == NULL) {
        return raise_error(comm, MPI_ERR_COMM, name,
                           "the communicator must come from MPIX_Stream_comm_create, with a CUDA "
                           "stream on every rank.");
    }
    int error = attachment->plugin->enqueue(attachment->state, &call);
    return error == MPI_SUCCESS || error == ENQUEUE_BLOCKS ? error
                                                           : raise_error(comm, error, name, NULL);
}

#define ENQUEUE(...) enqueue(comm, __func__, (enqueue_call_t){__VA_ARGS__})
#define EVEN(data, elements, datatype)                                                             \
    {                                                                                              \
        .buffer = (data), .count = (elements), .type = (datatype)                                  \
    }

int MPIX_Allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                           MPI_Op op, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_ALLREDUCE, EVEN(sendbuf, count, datatype),
                        EVEN(recvbuf, count, datatype), .op = op);
    return error == ENQUEUE_BLOCKS ? PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm)
                                   : error;
}

int MPIX_Bcast_enqueue(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_BCAST, EVEN(buffer, count, datatype), EVEN(buffer, count, datatype),
                        .root = root);
    return error == ENQUEUE_BLOCKS ? PMPI_Bcast(buffer, count, datatype, root, comm) : error;
}

int MPIX_Allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_ALLGATHER, EVEN(sendbuf, sendcount, sendtype),
                        .receive = EVEN(recvbuf, recvcount, recvtype));
    return error == ENQUEUE_BLOCKS
               ? PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm)
               : error;
}

int MPIX_Alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_ALLTOALL, EVEN(sendbuf, sendcount, sendtype),
                        .receive = EVEN(recvbuf, recvcount, recvtype));
    return error == ENQUEUE_BLOCKS
               ? PMPI_Alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm)
               : error;
}

int MPIX_Reduce_scatter_block_enqueue(const void *sendbuf, void *recvbuf, int recvcount,
                                      MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_REDUCE_SCATTER_BLOCK, EVEN(sendbuf, recvcount, datatype),
                        EVEN(recvbuf, recvcount, datatype), .op = op);
    return error == ENQUEUE_BLOCKS
               ? PMPI_Reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm)
               : error;
}

int MPIX_Neighbor_alltoallv_enqueue(const void *sendbuf, const int sendcounts[],
                                    const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                                    const int recvcounts[], const int rdispls[],
                                    MPI_Datatype recvtype, MPI_Comm comm)
{
    int error = ENQUEUE(ENQUEUE_NEIGHBOR_ALLTOALLV, {sendbuf, 0, sendtype, sendcounts, sdispls},
                        .receive = {recvbuf, 0, recvtype, recvcounts, rdispls});
    return error == ENQUEUE_BLOCKS
               ? PMPI_Neighbor_alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf,
                                         recvcounts, rdispls, recvtype, comm)
               : error;
}
