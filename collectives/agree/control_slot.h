/* One member's part of a control block. Each cache line has what is written together. */
#ifndef ONC_AGREE_CONTROL_SLOT_H
#define ONC_AGREE_CONTROL_SLOT_H

#include "collectives/agree/control_block.h"

typedef enum {
    REPLY_DECLINED,
    REPLY_HAND_OVER
} leader_reply_t;

typedef struct slot {
    _Alignas(64) _Atomic uint64_t arrival; /* twice the step, plus 1 if it was skipped */
    _Atomic uint64_t ready_step, ready_time;
    atomic_bool abandoned;

    _Alignas(64) proposal_t proposal;
    descriptors_t descriptors;

    _Alignas(64) _Atomic uint64_t reply_step;
    _Atomic uint64_t late_step; /* the last that it led after coming late */
    leader_reply_t reply;
    int successor;
    proposal_t all;

    _Alignas(64) _Atomic uint64_t claimed_step;
    _Atomic uint64_t read_step; /* the last whose posts it has finished reading, as the leader */
    atomic_int departures;
    int neighbors_unit; /* see edges.c */
} slot_t;

_Static_assert(sizeof(slot_t) <= ARENA_UNIT, "a slot takes one unit");

static inline slot_t *own_slot(const control_t *control)
{
    return control->members[control->self].slot;
}

#endif
