/* The NCCL route: the lowest rank on each GPU joins NCCL and acts for the ranks on that GPU. */
#ifndef ONC_ROUTES_NCCL_NCCL_H
#define ONC_ROUTES_NCCL_NCCL_H

#include "collectives/routes/route.h"

extern const route_ops_t nccl_route;

#endif
