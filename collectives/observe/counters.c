#include "collectives/observe/counters.h"

#include "collectives/core/usage.h"
#include "collectives/observe/watchers.h"

#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_pvar.h"

#include <stdio.h>

typedef enum {
    MEASURE_CALLS,
    MEASURE_BYTES,
    MEASURE_TIME, /* kept in nanoseconds, read in seconds */
    MEASURE_COUNT
} measure_t;

static const struct {
    const char *name, *help;
    int class;
    mca_base_var_type_t type;
} measures[MEASURE_COUNT] = {
    {"calls", "Collectives that this rank has finished", MCA_BASE_PVAR_CLASS_COUNTER,
     MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG},
    {"bytes", "Bytes (the larger of sent and received) of this rank's collectives",
     MCA_BASE_PVAR_CLASS_AGGREGATE, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG},
    {"seconds", "Seconds from start to completion of this rank's collectives",
     MCA_BASE_PVAR_CLASS_TIMER, MCA_BASE_VAR_TYPE_DOUBLE},
};

/* One measure of one route, for each collective. */
typedef atomic_ullong row_t[KIND_COUNT];

static row_t rows[ROUTE_COUNT][MEASURE_COUNT];

void counters_add(route_t route, kind_t kind, uint64_t bytes, uint64_t nanoseconds)
{
    rows[route][MEASURE_CALLS][kind] += 1;
    rows[route][MEASURE_BYTES][kind] += bytes;
    rows[route][MEASURE_TIME][kind] += nanoseconds;
}

static void store(const mca_base_pvar_t *pvar, void *values, int index, unsigned long long value)
{
    if (pvar->type == MCA_BASE_VAR_TYPE_DOUBLE)
        ((double *)values)[index] = (double)value * 1e-9;
    else
        ((unsigned long long *)values)[index] = value;
}

static int read_total(const mca_base_pvar_t *pvar, void *value, void *object)
{
    (void)object;
    atomic_ullong *row = pvar->ctx;
    unsigned long long total = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        total += row[kind];
    store(pvar, value, 0, total);
    return OPAL_SUCCESS;
}

static int read_row(const mca_base_pvar_t *pvar, void *values, void *object)
{
    (void)object;
    atomic_ullong *row = pvar->ctx;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        store(pvar, values, kind, row[kind]);
    return OPAL_SUCCESS;
}

static int read_level(const mca_base_pvar_t *pvar, void *value, void *object)
{
    (void)object;
    store(pvar, value, 0, *(atomic_ullong *)pvar->ctx);
    return OPAL_SUCCESS;
}

/* We count while a handle exists, since freeing a started handle sends no stop event.
 * OPAL itself leaves out what happens while the handle is stopped. */
static int follow_handle(mca_base_pvar_t *pvar, mca_base_pvar_event_t event, void *object,
                         int *count)
{
    (void)object;
    if (event == MCA_BASE_PVAR_HANDLE_BIND) {
        *count = pvar->get_value == read_row ? KIND_COUNT : 1;
        watcher_arrives();
    } else if (event == MCA_BASE_PVAR_HANDLE_UNBIND) {
        watcher_leaves();
    }
    return OPAL_SUCCESS;
}

static void register_measure(const void *component, route_t route, measure_t measure)
{
    char name[64], help[1024];
    int name_length =
        snprintf(name, sizeof name, "%s_%s", route_name(route), measures[measure].name);
    int help_length = snprintf(help, sizeof help, "%s by the %s route", measures[measure].help,
                               route_name(route));
    mca_base_component_pvar_register(component, name, help, OPAL_INFO_LVL_4,
                                     measures[measure].class, measures[measure].type, NULL,
                                     MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY,
                                     read_total, NULL, follow_handle, rows[route][measure]);

    snprintf(name + name_length, sizeof name - name_length, "_by_collective");
    for (kind_t kind = 0; kind < KIND_COUNT && help_length < (int)sizeof help; kind++) {
        help_length += snprintf(help + help_length, sizeof help - help_length, "%s %s",
                                kind ? "," : "; one value each for", kind_name(kind));
    }
    mca_base_component_pvar_register(component, name, help, OPAL_INFO_LVL_5,
                                     measures[measure].class, measures[measure].type, NULL,
                                     MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY,
                                     read_row, NULL, follow_handle, rows[route][measure]);
}

static void register_level(const void *component, const char *name, const char *help,
                           atomic_ullong *level)
{
    mca_base_component_pvar_register(
        component, name, help, OPAL_INFO_LVL_4, MCA_BASE_PVAR_CLASS_LEVEL,
        MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
        MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_level, NULL, NULL, level);
}

void counters_register(const void *component)
{
    for (route_t route = 0; route < ROUTE_COUNT; route++) {
        for (measure_t measure = 0; measure < MEASURE_COUNT; measure++)
            register_measure(component, route, measure);
    }
    register_level(component, "mapped_bytes",
                   "Bytes of other ranks' device memory that this rank has mapped",
                   &usage.mapped_bytes);
    register_level(component, "device_bytes",
                   "Bytes of device memory that the plug-in holds, NCCL's aside",
                   &usage.device_bytes);
    register_level(component, "pinned_bytes", "Bytes of pinned host memory held for staging",
                   &usage.pinned_bytes);
    register_level(component, "comms", "Live NCCL communicators", &usage.nccl_comms);
}
