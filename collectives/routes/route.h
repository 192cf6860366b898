/*
 * A route is one way to run a collective. The engine calls its functions in this order:
 *
 *     propose -> (ranks agree, and take the launch lock) -> prepare -> enqueue -> release
 *
 * and repeats prepare and enqueue for as long as the route sets `more_fragments`. A function that
 * returns STATUS_AGAIN is continued by `progress`, until that returns another status.
 */
#ifndef ONC_ROUTES_ROUTE_H
#define ONC_ROUTES_ROUTE_H

#include "collectives/agree/decision.h"
#include "collectives/routes/collective.h"

typedef struct {
    route_t id;         /* under which reports count its calls */
    size_t state_bytes; /* of coll->route_state, which is zeroed before the first function */
    /* Where it queues work; `ordered_stream` also follows the legacy default stream. */
    onc_stream_t stream, ordered_stream;

    /*
     * Only the routes in engine/selection.c's list need the members from here to `locked`. Of their
     * functions, only `serves` and `propose` are required.
     */
    force_t forced_by;
    bool leader_can_decide;     /* `prepare` can stand in for the agreement; see start_t */
    bool has_neighbor_calls;    /* it runs neighbourhood collectives */
    bool reduces_in_rank_order; /* so a call that is staged in its place must do that too */
    bool (*serves)(const channel_t *channel);
    /* The ranks' test of their hardware, before it serves a channel. Call it until it is done. */
    status_t (*verify)(collective_t *coll, bool begin);
    /* Whether the next route in the list should have the call, given the merged proposal. */
    bool (*gives_way)(collective_t *coll, decision_t decision);
    /* Whether, with a GPU for each rank, one rank's buffers change nothing for the others. */
    bool (*needs_no_agreement)(const call_t *call);
    /* Calls whose longest block is smaller than this are staged. */
    size_t (*least_bytes)(const proposal_t *all, const settings_t *with);
    /* Adds to this rank's proposal what the route needs, or a reason why it cannot run. */
    status_t (*propose)(collective_t *coll);
    /* Adds to a proposal what may be looked at only under the launch lock. */
    void (*locked)(collective_t *coll, proposal_t *proposal);

    /*
     * Maps, connects, allocates and waits for other ranks until the next fragment can be launched.
     * All ranks decline together, with the reason in the merged proposal.
     */
    status_t (*prepare)(collective_t *coll);
    /* Queues the fragment's work, without waiting. It is done once the results are there. */
    status_t (*enqueue)(collective_t *coll, onc_stream_t stream);
    status_t (*progress)(collective_t *coll);

    /* The rest may be NULL. This is called now and then in a long wait, to find lost work. */
    status_t (*check)(collective_t *coll);
    /* After a failure on any rank. It is done once nothing can write to this rank's buffers. */
    status_t (*abort)(collective_t *coll);
    /* Frees what the route holds for this start, in whatever state it is. */
    void (*release)(collective_t *coll);
    /* When MPI ends. */
    void (*stop)(void);
} route_ops_t;

extern const route_ops_t peer_route, shared_route, nccl_route, staged_route, local_route;
extern const route_ops_t staged_by_node_route;

/* Whether that saves copies in this call, given its merged proposal. */
bool staged_by_node_suits(const collective_t *coll);

/* Frees what the staged route has kept between the starts of a persistent request. */
void staged_free_kept(collective_t *coll);

/* Defines state_of(coll), which gives the route's own state. */
#define DEFINE_ROUTE_STATE(state_t)                                                                \
    _Static_assert(sizeof(state_t) <= ROUTE_STATE_BYTES, "raise ROUTE_STATE_BYTES");               \
    static inline state_t *state_of(collective_t *coll)                                            \
    {                                                                                              \
        return (void *)coll->route_state;                                                          \
    }

#endif
