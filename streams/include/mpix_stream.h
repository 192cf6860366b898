/*
 * Collectives in the order of a CUDA stream, with MPICH's interface. docs/streams.md has the rules.
 * Build with: mpicc $(pkg-config --cflags --libs ompi-nccl-stream)
 */
#ifndef MPIX_STREAM_H
#define MPIX_STREAM_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mpix_stream *MPIX_Stream;

#define MPIX_STREAM_NULL ((MPIX_Stream)0)

int MPIX_Info_set_hex(MPI_Info info, const char *key, const void *value, int value_size);

/* `info` has "type" set to "cudaStream_t", and the stream as "value", by MPIX_Info_set_hex. */
int MPIX_Stream_create(MPI_Info info, MPIX_Stream *stream);
int MPIX_Stream_free(MPIX_Stream *stream);

/* Collective. The result is a duplicate of `comm`, topology included, for MPI_Comm_free. */
int MPIX_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm);
int MPIX_Comm_get_stream(MPI_Comm comm, int index, MPIX_Stream *stream);

/* Each is queued on the communicator's stream, and may be captured in a CUDA graph. */
int MPIX_Allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                           MPI_Op op, MPI_Comm comm);
int MPIX_Bcast_enqueue(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm);
int MPIX_Allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, MPI_Comm comm);
int MPIX_Alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, MPI_Comm comm);
int MPIX_Reduce_scatter_block_enqueue(const void *sendbuf, void *recvbuf, int recvcount,
                                      MPI_Datatype datatype, MPI_Op op, MPI_Comm comm);
int MPIX_Neighbor_alltoallv_enqueue(const void *sendbuf, const int sendcounts[],
                                    const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                                    const int recvcounts[], const int rdispls[],
                                    MPI_Datatype recvtype, MPI_Comm comm);

#ifdef __cplusplus
}
#endif

#endif
