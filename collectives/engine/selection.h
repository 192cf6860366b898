/*
 * Which route a call takes. Ranks with the same team and merged proposal select alike. No other
 * part of the engine names a route.
 */
#ifndef ONC_ENGINE_SELECTION_H
#define ONC_ENGINE_SELECTION_H

#include "collectives/routes/route.h"

/* For calls that no GPU route takes, and for MPI_Reduce_local, which has no channel. */
extern const route_ops_t *const fallback_route, *const reduce_local_route;

/* Takes the place of the first where all ranks can use it; see fallback.c. */
extern const route_ops_t *const fallback_by_node_route;

static inline bool route_stages(const route_ops_t *route)
{
    return route != NULL && route->id == ROUTE_STAGED;
}

/*
 * The first GPU route that serves the channel, or the next one after `after` unless that is NULL.
 * NULL if there is none, or none that coll_nccl_route allows.
 */
const route_ops_t *select_route(const channel_t *channel, const settings_t *with,
                                const route_ops_t *after);

/* For a channel whose node is NODE_UNCHECKED: runs `verify`, which only one route may have. */
status_t routes_verify(collective_t *coll, bool begin);

/* The decision that the merged proposal leads to, with the route's thresholds applied. */
decision_t select_action(const proposal_t *all, const route_ops_t *route, const settings_t *with);

/* Frees what a persistent request has kept between its starts. */
void routes_free_kept(collective_t *coll);

void routes_stop(void);

#endif
