/* For ranks of one node that wait for each other outside MPI. */
#ifndef TEST_SUPPORT_OUTSIDE_H
#define TEST_SUPPORT_OUTSIDE_H

#include "tests/mpi/support/test.h"

/* Collective. The counter starts at 0, and lasts until the window is freed. */
_Atomic int *shared_counter(MPI_Win *window);

void await(const _Atomic int *counter, int value);

#endif
