/* The shared route: all ranks are on one GPU, and one of them launches one kernel for all. */
#ifndef ONC_ROUTES_SHARED_SHARED_H
#define ONC_ROUTES_SHARED_SHARED_H

#include "collectives/routes/route.h"

extern const route_ops_t shared_route;

#endif
