/* The collectives: what each one reads and must write, and its MPI call in every form. */
#ifndef BENCH_COLLECTIVE_H
#define BENCH_COLLECTIVE_H

#include "tools/bench/worker/pattern.h"

#include <mpi.h>

#define ROOT 0

typedef enum {
    FORM_BLOCKING,
    FORM_NONBLOCKING,
    FORM_PERSISTENT
} form_t;

typedef enum {
    SHAPE_ALLREDUCE,
    SHAPE_BCAST,
    SHAPE_REDUCE,
    SHAPE_REDUCE_SCATTER,
    SHAPE_ALLGATHER,
    SHAPE_ALLTOALL,
    SHAPE_GATHER,
    SHAPE_SCATTER,
    SHAPE_SCAN,
    SHAPE_EXSCAN,
    /* exchange.h describes these. */
    SHAPE_NEIGHBOR_ALLGATHER,
    SHAPE_NEIGHBOR_ALLTOALL,
    SHAPE_PING_PONG,
    SHAPE_RING,
    SHAPE_HALO,
    SHAPE_FACES
} shape_t;

typedef struct exchange exchange_t;

typedef struct {
    void *input, *output;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    int *counts, *displacements, *byte_displacements;
    MPI_Datatype *types;
    MPI_Aint ring_displacements[2];
    exchange_t *exchange; /* NULL for a dense collective */
    MPI_Comm comm;
    MPI_Request request;
} call_t;

typedef struct {
    const char *name;
    shape_t shape;
    /* Makes the call, starts it, or creates its persistent request. */
    void (*issue)(call_t *call, form_t form);
} collective_t;

const collective_t *collective_named(const char *name);

/* Given the element, the stride and the count that a rank contributes (or, for Bcast and Scatter,
 * receives) in `input`, describes both of that rank's buffers. Returns MPI's count argument. */
size_t describe_buffers(shape_t shape, int rank, int ranks, pattern_t *input, pattern_t *output);

/* Sets the count and type, and the arrays that say the same for the v and w collectives. */
void call_describe(call_t *call, size_t count, MPI_Datatype type, int ranks);
void call_release(call_t *call);

#endif
