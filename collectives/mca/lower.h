/* The coll modules below ours, which run every call on host buffers. */
#ifndef ONC_MCA_LOWER_H
#define ONC_MCA_LOWER_H

#include "collectives/call/call.h"
#include "compat/coll.h"

#include <stdatomic.h>

/*
 * X(the slot's name, its KIND_, the shape of its arguments in entries.c and lower.c). Each has a
 * blocking, a nonblocking and a persistent slot.
 */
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

typedef struct {
    mca_coll_base_comm_coll_t table;
    mca_coll_base_module_t *libnbc; /* or NULL */
    /*
     * libnbc matches nonblocking calls by tags, which we reserve in the order of the starts, so it
     * may get the calls in any order. Other modules, such as coll/ucc, count all calls as they
     * come.
     */
    bool needs_order;
    /* One more than the kind of the blocking call that is running below, or 0. */
    atomic_int running;

    enum {
        SINGLE_INTS_UNDECIDED,
        SINGLE_INTS_APART,
        SINGLE_INTS_AS_USUAL
    } single_ints;
    unsigned single_int_calls, channels;
} lower_t;

/* While our module is being enabled. */
void lower_open(lower_t *lower, ompi_communicator_t *comm);

/* Takes libnbc's next tag. */
int lower_reserve_tag(ompi_communicator_t *comm);

/* The tag for a new persistent request's channel, which also gets the one below it. */
int lower_channel_tag(lower_t *lower);

/*
 * For a call of which call_is_single_int holds. Open MPI makes its own at different times on
 * different ranks, so these go to libnbc with tags of their own, clear of all other calls. Sets
 * `*tag` to 0 if that cannot be done, and returns an MPI error code.
 */
int lower_single_int_tag(lower_t *lower, ompi_communicator_t *comm, int *tag);

/* For a call that a lower module makes from within another. It is not counted or queued. */
int lower_run_nested(const call_t *call, ompi_request_t **request);

/* A lower_fn; call->lower_modules is the lower_t. */
int lower_run(const call_t *call, ompi_request_t **request);

#endif
