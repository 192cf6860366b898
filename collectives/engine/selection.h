/* Which GPU route a call takes. Ranks with the same team and merged proposal select alike. */
#ifndef ONC_ENGINE_SELECTION_H
#define ONC_ENGINE_SELECTION_H

#include "collectives/agree/decision.h"
#include "collectives/routes/route.h"

/* NULL if coll_nccl_route forces one that does not serve this team. */
const route_ops_t *select_route(const team_t *team, const settings_t *with);

/* The one with which a call begins. The peer route may then give way to the team's. */
const route_ops_t *select_first_route(const channel_t *channel);

/* The decision that the merged proposal leads to, with the route's thresholds applied. */
decision_t select_action(const proposal_t *all, const route_ops_t *route, const settings_t *with);

void routes_stop(void);

#endif
