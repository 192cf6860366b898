/* The MPI_T performance variables. */
#ifndef ONC_RUNTIME_OBSERVE_COUNTERS_H
#define ONC_RUNTIME_OBSERVE_COUNTERS_H

#include "runtime/observe/observation.h"
#include "runtime/util/export.h"

#include <stdatomic.h>

typedef enum {
    ONC_MEASURE_CALLS,
    ONC_MEASURE_BYTES,
    ONC_MEASURE_TIME, /* kept in nanoseconds, read in seconds */
    ONC_MEASURE_COUNT
} onc_measure_t;

/* One measure of one route. */
typedef struct {
    struct counters *owner;
    atomic_ullong by_kind[ONC_MOST_KINDS];
} counter_row_t;

typedef struct counters {
    atomic_int watchers; /* open MPI_T handles, and one more while calls are logged or recorded */
    int kinds;
    counter_row_t rows[ONC_MOST_ROUTES][ONC_MEASURE_COUNT];
} counters_t;

/* `component` is an mca_base_component_t. */
void counters_register(counters_t *counters, const onc_vocabulary_t *vocabulary,
                       const void *component);

void counters_add(counters_t *counters, const observation_t *observation,
                  const onc_outcome_t *outcome);

/* Publishes a current amount, such as a field of onc_usage, as a variable of the component. */
ONC_EXPORT void onc_counters_register_level(const void *component, const char *name,
                                            const char *help, atomic_ullong *level);
ONC_EXPORT void onc_counters_register_count(const void *component, const char *name,
                                            const char *help, atomic_ullong *count);

#endif
