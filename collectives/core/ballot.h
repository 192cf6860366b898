/* What a rank knows about a call. All ranks' ballots, merged, decide its route. */
#ifndef ONC_CORE_BALLOT_H
#define ONC_CORE_BALLOT_H

#include "collectives/core/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    BALLOT_DEVICE = 1 << 0,
    BALLOT_HOST = 1 << 1,
    BALLOT_MOVED = 1 << 2,        /* not on the GPU that the team has on record, if it has one */
    BALLOT_SCRATCH = 1 << 3,      /* goes through device scratch */
    BALLOT_UNEXPORTABLE = 1 << 4, /* and does so only because of its kind of memory */
    BALLOT_UNALIGNED = 1 << 5,    /* not laid out as NCCL's own collectives need */
    BALLOT_OUT_OF_RANGE = 1 << 6,
    BALLOT_SIZES_DIFFER = 1 << 7,
    BALLOT_NO_BOARD = 1 << 8,
    BALLOT_NO_TURN = 1 << 9,
    BALLOT_PENDING = 1 << 10, /* NCCL is still starting */
    BALLOT_NO_BOOTH = 1 << 11,
    BALLOT_SHARES_GPU = 1 << 12,
    BALLOT_SHUN_HOST = 1 << 13 /* Open MPI might hang on it, so its size is no reason to stage */
};

/* The values that ranks gave. All zero when none gave one. */
typedef struct {
    uint64_t most, inverse_of_least;
} range_t;

typedef struct {
    uint64_t flags;
    uint32_t reason;  /* reason_t: why the GPU cannot do it */
    int32_t objector; /* the lowest rank that has this reason */
    uint64_t longest; /* bytes in a block */
    uint64_t age;     /* logical time of the start; see turn.h */
    range_t signature, bytes, settings, nccl_id;
} ballot_t;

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

/* Whether the buffers are fit to be handed to a leader. */
static inline bool ballot_allows_offers(const ballot_t *ballot)
{
    return (ballot->flags & (BALLOT_HOST | BALLOT_MOVED | BALLOT_OUT_OF_RANGE)) == 0 &&
           ballot->reason == REASON_NONE;
}

/* Merging is idempotent and takes any order, so ranks may hear of a ballot more than once. */
void ballot_merge(ballot_t *into, const ballot_t *other);

#endif
