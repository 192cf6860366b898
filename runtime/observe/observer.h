/* Counters, logs, reports and traces of one plug-in's calls. */
#ifndef ONC_RUNTIME_OBSERVE_OBSERVER_H
#define ONC_RUNTIME_OBSERVE_OBSERVER_H

#include "runtime/observe/counters.h"
#include "runtime/observe/recorder.h"

/* What the user asked for. coll/nccl has the parameters, and sets this for all plug-ins. */
typedef struct {
    bool log;  /* print a line when each call begins and ends */
    bool nvtx; /* mark each call with an NVTX range */
    bool strict;
    const char *report_dir, *trace_dir; /* NULL or empty for none */
} onc_observing_t;

/* Messages and windows have these two routes, and strict mode refuses their severe reasons. */
enum {
    ONC_ROUTE_DIRECT,
    ONC_ROUTE_STAGED,
    ONC_COPY_ROUTES
};
enum {
    ONC_ALLOWED,
    ONC_REFUSED
};
ONC_EXPORT extern const char *const onc_copy_route_names[ONC_COPY_ROUTES];

ONC_EXPORT extern onc_observing_t onc_observing;

/* Each plug-in defines one with static storage, and sets only the vocabulary. */
typedef struct {
    const onc_vocabulary_t *vocabulary;
    /* These are fixed from start to stop, so that each call that is begun is also ended. */
    atomic_bool started;
    bool watching, log, nvtx;
    counters_t counters;
    recorder_t recorder;
} onc_observer_t;

/* While this is false, the plug-in need not report its calls. */
static inline bool onc_observer_active(const onc_observer_t *observer)
{
    return observer->counters.watchers > 0;
}

/* Registers the MPI_T counters of each route. `component` is an mca_base_component_t. */
ONC_EXPORT void onc_observer_register(onc_observer_t *observer, const void *component);

/* Starting again before the stop does nothing, so a plug-in may do it in every call. */
ONC_EXPORT void onc_observer_start(onc_observer_t *observer);
ONC_EXPORT void onc_observer_stop(onc_observer_t *observer);

/* On the application's thread, inside the MPI function that starts the call. */
ONC_EXPORT void onc_observer_begin(onc_observer_t *observer, observation_t *observation);

/* On any thread. */
ONC_EXPORT void onc_observer_end(onc_observer_t *observer, const observation_t *observation,
                                 unsigned route, unsigned reason, int mpi_error);

#endif
