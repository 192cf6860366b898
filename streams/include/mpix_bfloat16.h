/*
 * The bfloat16 datatype, and its ops. docs/bfloat16.md has the rules.
 * Build with: mpicc $(pkg-config --cflags --libs ompi-nccl-stream)
 *
 * <mpi.h> leaves this file out, because a program that finds MPIX_BFLOAT16 there expects MPI_SUM to
 * work on it.
 */
#ifndef MPIX_BFLOAT16_H
#define MPIX_BFLOAT16_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Use these only once MPI has started, and do not free them. */
#define MPIX_BFLOAT16 MPIX_Bfloat16_type()
#define MPIX_BFLOAT16_SUM MPIX_Bfloat16_op(MPI_SUM)
#define MPIX_BFLOAT16_PROD MPIX_Bfloat16_op(MPI_PROD)
#define MPIX_BFLOAT16_MIN MPIX_Bfloat16_op(MPI_MIN)
#define MPIX_BFLOAT16_MAX MPIX_Bfloat16_op(MPI_MAX)

MPI_Datatype MPIX_Bfloat16_type(void);

/* The op that does for bfloat16 what a predefined one does for float, or else MPI_OP_NULL. */
MPI_Op MPIX_Bfloat16_op(MPI_Op predefined);

#ifdef __cplusplus
}
#endif

#endif
