#ifndef TEST_SINGLETON_H
#define TEST_SINGLETON_H

#include <mpi.h>
#include <stdlib.h>

/* Starts MPI without a launcher, a network or an accelerator. */
static inline void start_mpi_alone(void)
{
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_osc", "sm", 1);
    setenv("OMPI_MCA_accelerator", "null", 1);
    MPI_Init(NULL, NULL);
}

#endif
