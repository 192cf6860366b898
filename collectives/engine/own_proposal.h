/* What this rank can tell about a call on its own, before the route adds its part. */
#ifndef ONC_ENGINE_OWN_PROPOSAL_H
#define ONC_ENGINE_OWN_PROPOSAL_H

#include "collectives/routes/route.h"

/* Fills coll->start.own afresh, and coll->start.reduction. `route` may be NULL. */
void fill_proposal(collective_t *coll, const route_ops_t *route);

#endif
