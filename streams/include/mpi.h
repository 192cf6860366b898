/* MPICH declares MPIX_Stream in <mpi.h>, so programs written for it find this file first. */
#ifndef OMPI_NCCL_MPI_H
#define OMPI_NCCL_MPI_H
#pragma GCC system_header

#include_next <mpi.h>

#include <mpix_stream.h>

#endif
