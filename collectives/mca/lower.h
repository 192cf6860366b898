/* The coll modules below ours, which run every call on host buffers. */
#ifndef ONC_MCA_LOWER_H
#define ONC_MCA_LOWER_H

#include "collectives/core/call.h"

#include "ompi/mca/coll/coll.h"

/* Each of these has a blocking, a nonblocking and a persistent slot. */
#define COLLECTIVES(X)                                                                             \
    X(allreduce, ALLREDUCE, ALLREDUCE)                                                             \
    X(scan, SCAN, ALLREDUCE)                                                                       \
    X(exscan, EXSCAN, ALLREDUCE)                                                                   \
    X(reduce, REDUCE, REDUCE)                                                                      \
    X(reduce_scatter, REDUCE_SCATTER, REDUCE_SCATTER)                                              \
    X(reduce_scatter_block, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER_BLOCK)                            \
    X(bcast, BCAST, BCAST)                                                                         \
    X(allgather, ALLGATHER, ALLTOALL)                                                              \
    X(allgatherv, ALLGATHERV, ALLGATHERV)                                                          \
    X(gather, GATHER, GATHER)                                                                      \
    X(gatherv, GATHERV, GATHERV)                                                                   \
    X(scatter, SCATTER, GATHER)                                                                    \
    X(scatterv, SCATTERV, SCATTERV)                                                                \
    X(alltoall, ALLTOALL, ALLTOALL)                                                                \
    X(alltoallv, ALLTOALLV, ALLTOALLV)                                                             \
    X(alltoallw, ALLTOALLW, ALLTOALLW)                                                             \
    X(neighbor_allgather, NEIGHBOR_ALLGATHER, ALLTOALL)                                            \
    X(neighbor_allgatherv, NEIGHBOR_ALLGATHERV, ALLGATHERV)                                        \
    X(neighbor_alltoall, NEIGHBOR_ALLTOALL, ALLTOALL)                                              \
    X(neighbor_alltoallv, NEIGHBOR_ALLTOALLV, ALLTOALLV)                                           \
    X(neighbor_alltoallw, NEIGHBOR_ALLTOALLW, NEIGHBOR_ALLTOALLW)

/* While our module is being enabled, the communicator's table is still theirs. */
void lower_remember(mca_coll_base_comm_coll_t *lower, ompi_communicator_t *comm);

/* Takes tags from those of nonblocking collectives: the one returned, and those below it. */
int lower_reserve_tags(ompi_communicator_t *comm, int count);

/* A lower_fn; call->lower_modules is the remembered table. */
int lower_run(const call_t *call, ompi_request_t **request);

#endif
