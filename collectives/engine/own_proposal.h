/* What this rank can tell about a call on its own, whatever the route. */
#ifndef ONC_ENGINE_OWN_PROPOSAL_H
#define ONC_ENGINE_OWN_PROPOSAL_H

#include "collectives/routes/collective.h"

/* Fills coll->start.own afresh, and coll->start.reduction. */
void fill_proposal(collective_t *coll, bool by_peer);

#endif
