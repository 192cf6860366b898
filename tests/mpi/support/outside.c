#include "tests/mpi/support/outside.h"

#include <unistd.h>

_Atomic int *shared_counter(MPI_Win *window)
{
    _Atomic int *counter;
    MPI_Aint size;
    int unit;
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, window);
    *counter = 0;
    MPI_Win_shared_query(*window, 0, &size, &unit, &counter);
    MPI_Barrier(MPI_COMM_WORLD);
    return counter;
}

void await(const _Atomic int *counter, int value)
{
    while (*counter < value) {
        usleep(100);
    }
}
