#include "runtime/observe/observer.h"

#include "runtime/observe/log.h"
#include "runtime/observe/ranges.h"
#include "runtime/util/clock.h"
#include "runtime/util/invariant.h"

onc_observing_t onc_observing = {.options = {.report_dir = "", .trace_dir = ""}};

void onc_observer_register(onc_observer_t *observer, const void *component)
{
    counters_register(&observer->counters, observer->vocabulary, component);
}

void onc_observer_start(onc_observer_t *observer, int world_rank,
                        const onc_observer_options_t *options)
{
    INVARIANT(!observer->started);
    observer->started = true;
    observer->world_rank = world_rank;
    observer->log = options->log;
    observer->nvtx = options->nvtx;
    if (observer->nvtx)
        ranges_start();
    if (!observer->recorder)
        observer->recorder = recorder_create();
    bool recording = recorder_start(observer->recorder, observer->vocabulary, world_rank,
                                    options->report_dir, options->trace_dir);
    observer->watching = recording || observer->log || observer->nvtx;
    if (observer->watching)
        observer->counters.watchers++;
}

void onc_observer_stop(onc_observer_t *observer)
{
    if (observer->watching)
        observer->counters.watchers--;
    recorder_stop(observer->recorder);
    observer->started = observer->watching = observer->log = observer->nvtx = false;
}

void onc_observer_begin(onc_observer_t *observer, observation_t *observation)
{
    const onc_vocabulary_t *vocabulary = observer->vocabulary;
    INVARIANT(observation->kind < vocabulary->kinds && observation->form < vocabulary->forms);
    observation->name = vocabulary->call_name(observation->kind, observation->form);
    if (observer->log)
        log_begin(observer->world_rank, observation);
    if (observer->nvtx)
        observation->nvtx_range = range_begin(observation);
    recorder_begin(observer->recorder, observation);
}

void onc_observer_end(onc_observer_t *observer, const observation_t *observation, unsigned route,
                      unsigned reason, int mpi_error)
{
    if (!observation->begin_ns) /* it began before anyone was watching */
        return;
    INVARIANT(route < observer->vocabulary->routes && reason < observer->vocabulary->reasons);
    onc_outcome_t outcome = {route, reason, mpi_error, clock_now() - observation->begin_ns};
    counters_add(&observer->counters, observation, &outcome);
    recorder_end(observer->recorder, observation, &outcome);
    if (observer->nvtx)
        range_end(observation->nvtx_range);
    if (observer->log)
        log_end(observer->vocabulary, observer->world_rank, observation, &outcome);
}
