/* A host Allreduce, for a program that mpicc_abi links with the standard ABI. */
#include <mpi.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    int size, one = 1, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d of %d\n", sum, size);
    MPI_Finalize();
    return sum != size;
}
