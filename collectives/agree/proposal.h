/* What one rank knows about a call. All ranks' proposals, merged, decide its route. */
#ifndef ONC_AGREE_PROPOSAL_H
#define ONC_AGREE_PROPOSAL_H

#include "collectives/call/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

/* In a merged proposal, each of these means that it holds for at least one rank. */
enum {
    PROPOSAL_DEVICE = 1 << 0,  /* has a buffer in device memory */
    PROPOSAL_HOST = 1 << 1,    /* goes to the host whatever the others say, and does not listen */
    PROPOSAL_MOVED = 1 << 2,   /* is not on the GPU that it named at wire-up, if any */
    PROPOSAL_SCRATCH = 1 << 3, /* copies a buffer through device scratch */
    PROPOSAL_UNEXPORTABLE = 1 << 4, /* and does so only because of its kind of memory */
    PROPOSAL_UNALIGNED = 1 << 5,    /* has a buffer that is not laid out as NCCL needs */
    PROPOSAL_OUT_OF_RANGE = 1 << 6, /* has a count that runs past the end of an allocation */
    PROPOSAL_SIZES_DIFFER = 1 << 7, /* leads, and found a block that does not fit its receiver */
    PROPOSAL_NO_CONTROL_BLOCK = 1 << 8,
    PROPOSAL_NO_LOCK = 1 << 9,  /* needs the launch lock and does not hold it */
    PROPOSAL_PENDING = 1 << 10, /* is still preparing its route */
    PROPOSAL_NO_SHM_AGREEMENT = 1 << 11,
    PROPOSAL_SHARES_GPU = 1 << 12,
    PROPOSAL_OVERLAP = 1 << 13,    /* has buffers that overlap in no orderly way */
    PROPOSAL_AVOID_HOST = 1 << 14, /* Open MPI might hang on this call, so even a small one stays */
    PROPOSAL_NO_PEER_ROUTE = 1 << 15,
    PROPOSAL_GARBLED_P2P = 1 << 16, /* has found that peer access does not work */
    PROPOSAL_SMALL = 1 << 17,       /* see admission_t */
    PROPOSAL_CONFIRM = 1 << 21,     /* must know that all have done their part, before it goes on */
    PROPOSAL_UNASSERTED = 1 << 22,  /* see assertion.h */
    PROPOSAL_NODE_APART = 1 << 23,  /* is on a node whose GPUs cannot work as one group */
    PROPOSAL_SLOW_SCRATCH = 1 << 24, /* takes turns on the GPU, or has managed memory */
    PROPOSAL_OWN_NCCL = 1 << 20,     /* has a request, and a program that uses NCCL itself */

    /* For a new stream communicator. */
    PROPOSAL_OWN_CONTEXT = 1 << 18, /* is not in its device's primary context */
    PROPOSAL_TIME_SLICED = 1 << 19  /* shares its GPU without MPS */
};

/* The least and the greatest value that ranks gave. All zero when none gave one. */
typedef struct {
    uint64_t most, inverse_of_least;
} range_t;

typedef struct {
    uint64_t flags;
    uint32_t reason;     /* reason_t: why the GPU cannot do the call */
    int32_t reason_rank; /* the lowest rank that has this reason */
    uint64_t longest;    /* bytes in the longest block */
    uint64_t age;        /* logical time of the start; see launch_lock.h */
    range_t signature;
    range_t bytes; /* that are reduced; or the longest block sent and the shortest received */
    /*
     * A weighted sum of the bytes sent, less the room to receive. All ranks' add up to 0 if each
     * block's two ends are equal, and to more only if some block does not fit.
     */
    uint64_t balance, partial_balance;
    range_t resource_id; /* of what the route keeps under the launch lock, such as an NCCL comm */
} proposal_t;

static inline range_t range_of(uint64_t value)
{
    return (range_t){value, ~value};
}

static inline uint64_t range_least(range_t range)
{
    return ~range.inverse_of_least;
}

static inline bool range_differs(range_t range)
{
    return range.most > range_least(range);
}

/* For a merged one: whether all ranks have listened, and so act on one decision. */
static inline bool proposal_is_all_on_device(const proposal_t *all)
{
    return (all->flags & (PROPOSAL_DEVICE | PROPOSAL_HOST)) == PROPOSAL_DEVICE;
}

/* Whether it is worth describing and mapping the buffers for a launch. */
static inline bool proposal_allows_gpu(const proposal_t *proposal)
{
    return (proposal->flags & (PROPOSAL_HOST | PROPOSAL_MOVED | PROPOSAL_OUT_OF_RANGE)) == 0 &&
           proposal->reason == REASON_NONE;
}

/*
 * Merging is idempotent and takes any order, so ranks may hear of a proposal more than once. It
 * leaves the balance alone, which each means of agreement adds up in its own way.
 */
void proposal_merge(proposal_t *into, const proposal_t *other);

#endif
