/* One member's part of a board. What is written at different times is in different cache lines. */
#ifndef ONC_SHARED_SLOT_H
#define ONC_SHARED_SLOT_H

#include "collectives/shared/board.h"

typedef enum {
    VERDICT_BALLOT,
    VERDICT_DONE,
    VERDICT_HAND_OVER
} verdict_t;

typedef struct slot {
    union {
        struct {
            _Atomic uint64_t arrival; /* twice the step, plus 1 if it was skipped */
            _Atomic uint64_t ready_step, ready_time;
            atomic_bool abandoned;
        };
        char arrival_line[64];
    };
    union {
        post_t post;
        char post_lines[256];
    };
    union {
        struct {
            _Atomic uint64_t verdict_step;
            _Atomic uint64_t late_step; /* the last that it led after coming late */
            verdict_t verdict;
            int successor;
            ballot_t all;
        };
        char verdict_lines[128];
    };
    _Atomic uint64_t claimed_step;
    atomic_int departures;
} slot_t;

_Static_assert(sizeof(slot_t) <= ARENA_UNIT, "a slot takes one unit");

static inline slot_t *own_slot(const board_t *board)
{
    return board->members[board->self].slot;
}

#endif
