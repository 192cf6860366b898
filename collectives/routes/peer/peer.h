/*
 * Our kernels on the memory of all the GPUs of a node. For a small call one GPU launches for all,
 * and for a larger one each takes a slice. No kernel waits for another.
 */
#ifndef ONC_ROUTES_PEER_PEER_H
#define ONC_ROUTES_PEER_PEER_H

#include "collectives/routes/route.h"

extern const route_ops_t peer_route;

#endif
