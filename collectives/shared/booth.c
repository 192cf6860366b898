#include "collectives/shared/booth.h"

#include "collectives/shared/arena.h"

#include <stdlib.h>

typedef union {
    struct {
        _Atomic uint64_t vote;
        ballot_t ballot;
    };
    char lines[128];
} paper_t;

/* Two papers do: nobody gets past a vote until all have cast theirs, and so have read the last. */
typedef struct desk {
    paper_t papers[2];
    atomic_int departures;
} desk_t;

_Static_assert(sizeof(desk_t) <= ARENA_UNIT, "a desk takes one unit");

int booth_take_place(booth_t *booth, int size)
{
    peer_t *own = segment_own();
    booth->desks = calloc((size_t)size, sizeof(desk_t *));
    booth->unit = own != NULL && booth->desks != NULL ? arena_take(sizeof(desk_t)) : -1;
    if (booth->unit >= 0) {
        booth->own = memset(own->segment->arena[booth->unit], 0, sizeof(desk_t));
    }
    return booth->unit;
}

void booth_reach(booth_t *booth, int rank, const segment_name_t *segment, int unit)
{
    peer_t *peer = segment_attach(segment);
    booth->desks[rank] = peer != NULL ? (desk_t *)peer->segment->arena[unit] : NULL;
    booth->complete = peer != NULL && (rank == 0 || booth->complete);
    booth->heard = booth->size = rank + 1;
}

void booth_leave(booth_t *booth)
{
    if (booth->own != NULL) {
        arena_give_back(booth->unit, &booth->own->departures, booth->size);
    }
    for (int rank = 0; rank < booth->size; rank++) {
        if (booth->desks[rank] != NULL) {
            booth->desks[rank]->departures++;
        }
    }
    free(booth->desks);
    *booth = (booth_t){0};
}

void booth_cast(booth_t *booth, const ballot_t *ballot)
{
    paper_t *paper = &booth->own->papers[++booth->votes % 2];
    booth->merged = paper->ballot = *ballot;
    booth->heard = 0;
    atomic_store_explicit(&paper->vote, booth->votes, memory_order_release);
}

static const paper_t *paper_of(const booth_t *booth, int rank)
{
    return &booth->desks[rank]->papers[booth->votes % 2];
}

bool booth_has_cast(const booth_t *booth, int rank)
{
    return atomic_load_explicit(&paper_of(booth, rank)->vote, memory_order_acquire) == booth->votes;
}

bool booth_count(booth_t *booth)
{
    while (booth->heard < booth->size && booth_has_cast(booth, booth->heard)) {
        ballot_merge(&booth->merged, &paper_of(booth, booth->heard++)->ballot);
    }
    return booth->heard == booth->size;
}

void booth_retract(booth_t *booth)
{
    if (booth_is_waiting(booth)) {
        booth->own->papers[booth->votes % 2].vote = 0;
    }
}
