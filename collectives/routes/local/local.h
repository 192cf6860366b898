/* MPI_Reduce_local, which involves no other rank. Reports count it under the shared route. */
#ifndef ONC_ROUTES_LOCAL_LOCAL_H
#define ONC_ROUTES_LOCAL_LOCAL_H

#include "collectives/routes/route.h"

extern const route_ops_t local_route;

#endif
