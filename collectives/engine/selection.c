#include "collectives/engine/selection.h"

#include <sys/param.h>

/* A call takes the first route that serves its channel. */
static const route_ops_t *const gpu_routes[] = {&peer_route, &shared_route, &nccl_route};

const route_ops_t *const fallback_route = &staged_route;
const route_ops_t *const fallback_by_node_route = &staged_by_node_route;
const route_ops_t *const reduce_local_route = &local_route;

enum {
    GPU_ROUTES = sizeof gpu_routes / sizeof *gpu_routes
};

const route_ops_t *select_route(const channel_t *channel, const settings_t *with,
                                const route_ops_t *after)
{
    bool any = with->route == FORCE_NOTHING || with->route == FORCE_PEER;
    for (int i = 0; i < GPU_ROUTES; i++) {
        const route_ops_t *route = gpu_routes[i];
        if (after != NULL) {
            after = route == after ? NULL : after;
        } else if ((any || with->route == (int)route->forced_by) && route->serves(channel)) {
            return route;
        }
    }
    return NULL;
}

status_t routes_verify(collective_t *coll, bool begin)
{
    for (int i = 0; i < GPU_ROUTES; i++) {
        if (gpu_routes[i]->verify != NULL) {
            return gpu_routes[i]->verify(coll, begin);
        }
    }
    return STATUS_DONE;
}

static bool is_quicker_staged(const proposal_t *all, const route_ops_t *route,
                              const settings_t *with)
{
    size_t least = route->least_bytes != NULL ? route->least_bytes(all, with) : 0;
    least = MAX(least, least_through_scratch(all, with));
    return (all->longest < least || (all->flags & PROPOSAL_SMALL) != 0) &&
           (all->flags & PROPOSAL_AVOID_HOST) == 0;
}

decision_t select_action(const proposal_t *all, const route_ops_t *route, const settings_t *with)
{
    decision_t decision = decide(all);
    if (decision.action == ACTION_GPU && route == NULL) {
        return (decision_t){.action = ACTION_HOST, .reason = REASON_FORCED};
    }
    /* A call that is staged whatever its buffers' age must be so in the same way each time. */
    if (decision_suits_gpu(decision) && route != NULL && !settings_insist_on_gpu(with) &&
        is_quicker_staged(all, route, with)) {
        return (decision_t){.action = ACTION_HOST, .reason = REASON_SMALL};
    }
    return decision;
}

void routes_free_kept(collective_t *coll)
{
    staged_free_kept(coll);
}

void routes_stop(void)
{
    for (int i = 0; i < GPU_ROUTES; i++) {
        if (gpu_routes[i]->stop != NULL) {
            gpu_routes[i]->stop();
        }
    }
}
