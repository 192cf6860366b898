/* Stream communicators and graphs. */
#ifndef TEST_SUPPORT_ORDERED_H
#define TEST_SUPPORT_ORDERED_H

#include "tests/mpi/support/sums.h"

/* As a program for MPICH makes one. The MPIX_Stream is freed at once, and the new communicator
 * keeps it. */
MPI_Comm stream_comm_of(MPI_Comm parent, CUstream stream);

CUstream stream_new(void);
int sum_enqueue(const sum_t *sum, MPI_Comm comm);

void capture_begin(CUstream stream);
CUgraphExec capture_end(CUstream stream);

#endif
