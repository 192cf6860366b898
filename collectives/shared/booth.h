/*
 * Where the ranks of a communicator vote if all are on one node. Each writes its ballot in its own
 * segment and reads all the others', which is several times quicker than rounds of messages.
 */
#ifndef ONC_SHARED_BOOTH_H
#define ONC_SHARED_BOOTH_H

#include "collectives/core/ballot.h"
#include "collectives/shared/segment.h"

typedef struct {
    struct desk *own;      /* NULL without a place */
    struct desk **desks;   /* by rank */
    int unit, size, heard; /* `heard` counts the lowest ranks, whose ballots are in `merged` */
    bool complete;         /* this rank reaches all desks */
    bool open;             /* and knows that all others do */
    uint64_t votes;
    ballot_t merged;
} booth_t;

/* On a zeroed booth, for `size` ranks. Returns what the others need to reach it, or -1. */
int booth_take_place(booth_t *booth, int size);

/* For each rank in turn, this one included, once all are known to have a place on this node. */
void booth_reach(booth_t *booth, int rank, const segment_name_t *segment, int unit);

void booth_leave(booth_t *booth);

void booth_cast(booth_t *booth, const ballot_t *ballot);
bool booth_has_cast(const booth_t *booth, int rank);

/* True once all ballots are merged. */
bool booth_count(booth_t *booth);

/* Whether this rank has cast a ballot and has yet to hear from all. */
static inline bool booth_is_waiting(const booth_t *booth)
{
    return booth->open && booth->heard < booth->size;
}

/* Takes back a ballot that is still waiting for others, so that a latecomer does not act on it. */
void booth_retract(booth_t *booth);

#endif
