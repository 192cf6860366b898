/* Any collective in any form, from one set of arguments. */
#ifndef TEST_TRIAL_CALL_H
#define TEST_TRIAL_CALL_H

#include "tests/mpi/trial/team.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#endif

typedef enum {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    REDUCTIONS,
    BCAST = REDUCTIONS,
    ALLGATHER,
    ALLGATHERV,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    DENSE_COLLECTIVES,
    NEIGHBOR_ALLGATHER = DENSE_COLLECTIVES,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVES
} collective_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    FORMS
} form_t;

/* One buffer's blocks. Calls that take one count or type use the first. */
typedef struct {
    int counts[MOST_PEERS], places[MOST_PEERS];
    MPI_Aint byte_places[MOST_PEERS];
    MPI_Datatype types[MOST_PEERS];
} blocks_t;

typedef struct {
    collective_t collective;
    blocks_t send, receive; /* Bcast and the reductions use receive alone */
    MPI_Op op;
    int root;
} call_t;

const char *collective_name(collective_t collective);
const char *form_name(form_t form);

/* Makes the call; a persistent request is created, not started. */
int call_make(const call_t *call, form_t form, const void *send, void *receive, MPI_Comm comm,
              MPI_Request *request);

#endif
