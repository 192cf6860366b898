/* On a node without a CUDA driver the accelerator stays off and host messages work. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#include <mpi-ext.h>

int main(void)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY) != NULL) {
        puts("skipped: this machine has a CUDA driver");
        return 77;
    }
    int rank, size, received = -1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int previous = (rank + size - 1) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &received, 1, MPI_INT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int support = MPIX_Query_cuda_support();
    MPI_Finalize();
    if (received != previous || support != 0) {
        fprintf(stderr, "received %d from %d; CUDA support is %d\n", received, previous, support);
        return 1;
    }
    return 0;
}
