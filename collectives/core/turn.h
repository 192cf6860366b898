/*
 * The right to use this process's device scratch and NCCL, which one collective has at a time.
 *
 * A collective runs only once it has the turn on all of its ranks, so NCCL sees one launch order
 * however the application interleaves communicators. Ranks vote; unless all had the turn, they
 * yield it and vote again. Every process prefers the oldest claim, so that one gets through.
 */
#ifndef ONC_CORE_TURN_H
#define ONC_CORE_TURN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct claim {
    struct claim *next;
    uint64_t age, tie_break; /* the same on all ranks */
    bool queued, held;
} claim_t;

typedef enum {
    TURN_HELD,
    TURN_CONTESTED, /* vote no: the other claim may be waiting for this one's vote elsewhere */
    TURN_IN_USE     /* wait: the holder is running and will finish */
} turn_status_t;

/* A logical clock; the largest of the ranks' readings is a claim's age. */
uint64_t turn_clock(void);

/* Only once every rank has arrived, or while nothing else can start in this process. */
turn_status_t turn_request(claim_t *claim, uint64_t age, uint64_t tie_break);

void turn_yield(claim_t *claim);
void turn_use(claim_t *claim);
void turn_release(claim_t *claim);

#endif
