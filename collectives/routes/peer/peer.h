/*
 * Our kernels on the memory of all the GPUs of a node. For a small call one GPU launches for all,
 * and for a larger one each takes a slice. No kernel waits for another.
 */
#ifndef ONC_ROUTES_PEER_PEER_H
#define ONC_ROUTES_PEER_PEER_H

#include "collectives/routes/route.h"

/* For a channel whose node is NODE_OPEN. */
extern const route_ops_t peer_route;

/* Whether NCCL or messages suit the call better, by the merged proposal. */
bool peer_gives_way(const collective_t *coll);

/*
 * Not a way to run the call: its `prepare` finds whether a node that is NODE_UNCHECKED is open or
 * closed. If a GPU is busy, that is left to a later call.
 */
extern const route_ops_t peer_check;

#endif
