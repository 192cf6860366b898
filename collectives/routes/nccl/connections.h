/*
 * NCCL connects on the first use of an algorithm or a peer. This records what a communicator has
 * connected, and what the next call wants besides. The leaders' records of collectives are equal,
 * and so are the two records of a link.
 */
#ifndef ONC_ROUTES_NCCL_CONNECTIONS_H
#define ONC_ROUTES_NCCL_CONNECTIONS_H

#include "runtime/cuda/nccl_library.h"

#include <stdint.h>

typedef enum {
    CALL_ALLREDUCE,
    CALL_REDUCE_SCATTER,
    CALL_ALLGATHER,
    CALL_REDUCE,
    CALL_BROADCAST,
    CALL_COUNT
} nccl_call_t;

/* What NCCL chooses an algorithm by, apart from the size. */
typedef struct {
    nccl_call_t call;
    ncclDataType_t type;
    ncclRedOp_t op;
    uint64_t number_bytes;
} nccl_shape_t;

enum {
    LINK_SENDS = 1 << 0,
    LINK_RECEIVES = 1 << 1,
    MOST_SHAPES = 2 /* in one MPI call */
};

typedef struct {
    uint8_t connected, wanted;
} link_t;

/* In a set of sizes, bit n stands for calls of up to 2^n bytes. */
typedef struct {
    nccl_shape_t shape;
    uint64_t sizes;
} wanted_t;

typedef struct {
    uint64_t sizes[CALL_COUNT][ncclNumTypes][ncclNumOps];
    link_t *links; /* by NCCL rank */
    int peers, rank;

    bool wants_links;
    wanted_t wanted[MOST_SHAPES];
    int wanted_count;
    wanted_t oversize; /* a new size that is too large to rehearse in scratch, if any */
} connections_t;

void connections_want_nothing(connections_t *known);
void connections_want_link(connections_t *known, int peer, unsigned direction);

/* `bytes` is that of the larger buffer. Every smaller size is wanted too. */
void connections_want_call(connections_t *known, nccl_shape_t shape, uint64_t bytes);
void connections_want_broadcast(connections_t *known);

static inline bool connections_are_missing(const connections_t *known)
{
    return known->wants_links || known->wanted_count > 0;
}

/* Notes that all that was wanted has been rehearsed. */
void connections_confirm(connections_t *known);

/* Whether the call has such a size. It is then no longer new. */
bool connections_take_oversize(connections_t *known);

#endif
