/*
 * On a periodic axis of one or two ranks, both neighbours are the same rank, and an older libnbc
 * delivers its two blocks crosswise. Our kernels follow the standard, and a program must get one
 * result whichever route a call takes.
 */
#ifndef ONC_ROUTES_STAGED_SHORT_AXES_H
#define ONC_ROUTES_STAGED_SHORT_AXES_H

#include "collectives/call/call.h"

bool short_axes_need_mending(const call_t *call);

/* call_lower, with those receives exchanged. Other ranks see the same messages as without it. */
int short_axes_call_lower(const call_t *call, ompi_request_t **request);

#endif
