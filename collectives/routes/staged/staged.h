/* The staged route: the modules below run the call, on host mirrors of any device buffers. */
#ifndef ONC_ROUTES_STAGED_STAGED_H
#define ONC_ROUTES_STAGED_STAGED_H

#include "collectives/routes/route.h"

extern const route_ops_t staged_route;

/* Frees what a persistent request has kept between its starts. */
void staged_free_kept(collective_t *coll);

#endif
