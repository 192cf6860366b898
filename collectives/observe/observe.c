#include "collectives/observe/observe.h"

#include "collectives/core/clock.h"
#include "collectives/core/settings.h"
#include "collectives/observe/counters.h"
#include "collectives/observe/log.h"
#include "collectives/observe/ranges.h"
#include "collectives/observe/recorder.h"
#include "collectives/observe/watchers.h"

enum {
    VERBOSE_EVERY_CALL = 2
};

/* Fixed from observe_start to observe_stop, so that what begins also ends. */
static struct {
    bool started, watching, logging, ranges;
    int world_rank;
} state;

void observe_register(const void *component)
{
    counters_register(component);
}

void observe_start(int world_rank)
{
    if (state.started)
        return;
    state.started = true;
    state.world_rank = world_rank;
    state.logging = settings.verbose >= VERBOSE_EVERY_CALL;
    state.ranges = settings.nvtx;
    if (state.ranges)
        ranges_start();
    state.watching = recorder_start(world_rank) || state.logging || state.ranges;
    if (state.watching)
        watcher_arrives();
}

void observe_stop(void)
{
    if (state.watching)
        watcher_leaves();
    recorder_stop();
    state = (__typeof__(state)){0};
}

void observe_begin(observation_t *observation)
{
    if (state.logging)
        log_begin(state.world_rank, observation);
    if (state.ranges)
        observation->nvtx_range = range_begin(observation);
    recorder_begin(observation);
}

void observe_end(const observation_t *observation, route_t route, reason_t reason, int mpi_error)
{
    if (!observation->begin_ns) /* it began before anyone was watching */
        return;
    outcome_t outcome = {route, reason, mpi_error, clock_now() - observation->begin_ns};
    counters_add(route, observation->kind, observation->bytes, outcome.nanoseconds);
    recorder_end(observation, &outcome);
    if (state.ranges)
        range_end(observation->nvtx_range);
    if (state.logging)
        log_end(state.world_rank, observation, &outcome);
}
