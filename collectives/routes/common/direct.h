/* The shared and peer routes both run our kernels directly on all ranks' buffers. */
#ifndef ONC_ROUTES_COMMON_DIRECT_H
#define ONC_ROUTES_COMMON_DIRECT_H

#include "collectives/routes/common/group.h"
#include "collectives/routes/machine.h"
#include "collectives/routes/route.h"

typedef struct {
    machine_t machine;
    /* The route's `propose` sets these three, and then calls direct_propose. */
    route_t route;
    group_t group;
    uint64_t longest_led; /* a leader that decides alone declines calls with longer blocks */

    uint64_t head_start_end;
} direct_t;

status_t direct_propose(collective_t *coll);
status_t direct_prepare(collective_t *coll);
status_t direct_enqueue(collective_t *coll, onc_stream_t stream);
status_t direct_progress(collective_t *coll);
status_t direct_check(collective_t *coll);
status_t direct_abort(collective_t *coll);
void direct_release(collective_t *coll);

/* direct_kernel.c. The second is done once the kernel has ended, or the host has done its work. */
status_t direct_launch(group_t *group, onc_stream_t stream);
status_t direct_await_kernel(group_t *group);

/* The members of a route_ops_t that they have in common. */
#define DIRECT_ROUTE                                                                               \
    .state_bytes = sizeof(direct_t), .stream = ONC_STREAM_KERNELS,                                 \
    .ordered_stream = ONC_STREAM_MEMCPY, .leader_can_decide = true, .has_neighbor_calls = true,    \
    .reduces_in_rank_order = true, .prepare = direct_prepare, .enqueue = direct_enqueue,           \
    .progress = direct_progress, .check = direct_check, .abort = direct_abort,                     \
    .release = direct_release

#endif
