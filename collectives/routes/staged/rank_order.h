/*
 * A reduction of host buffers that combines the ranks' data in the order of the ranks, as our
 * kernels do, and so gives their bits. Each rank gets one slice of every input, reduces it, and
 * sends the result to those that want it. A Bcast goes the same way, with one input.
 */
#ifndef ONC_ROUTES_STAGED_RANK_ORDER_H
#define ONC_ROUTES_STAGED_RANK_ORDER_H

#include "collectives/agree/team.h"
#include "collectives/call/call.h"
#include "collectives/call/status.h"

typedef struct {
    const call_t *call;
    const team_t *team;
    int size, rank; /* among those that take part */
    int tag;
    bool has_reduced, failed;
    char *parts; /* this rank's slice of each input, and then of each prefix of them */
    ompi_request_t **requests;
    int request_count;
} rank_order_t;

/*
 * The call, with a predefined op and type, must stay as it is until the end. With a team, only the
 * first rank of each group takes part, and the call's root is the number of a group.
 */
void rank_order_begin(rank_order_t *self, const call_t *call, const team_t *team, int tag);

/* Any status but STATUS_AGAIN is the end, and has freed everything. */
status_t rank_order_test(rank_order_t *self);

/* Gives it up. Messages may still use the call's buffers, which must then never be freed. */
void rank_order_abandon(rank_order_t *self);

#endif
