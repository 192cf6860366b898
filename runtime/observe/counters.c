#include "runtime/observe/counters.h"

#include "runtime/util/invariant.h"

#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_pvar.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *help;
    int class;
    mca_base_var_type_t type;
} measures[ONC_MEASURE_COUNT] = {
    {"calls", "Completions of", MCA_BASE_PVAR_CLASS_COUNTER, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG},
    {"bytes", "Bytes (the larger of sent and received) of", MCA_BASE_PVAR_CLASS_AGGREGATE,
     MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG},
    {"seconds", "Seconds from start to completion of", MCA_BASE_PVAR_CLASS_TIMER,
     MCA_BASE_VAR_TYPE_DOUBLE},
};

void counters_add(counters_t *counters, const observation_t *observation,
                  const onc_outcome_t *outcome)
{
    counter_row_t *rows = counters->rows[outcome->route];
    rows[ONC_MEASURE_CALLS].by_kind[observation->kind] += 1;
    rows[ONC_MEASURE_BYTES].by_kind[observation->kind] += observation->bytes;
    rows[ONC_MEASURE_TIME].by_kind[observation->kind] += outcome->nanoseconds;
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
    const counter_row_t *row = pvar->ctx;
    unsigned long long total = 0;
    for (int kind = 0; kind < row->owner->kinds; kind++)
        total += row->by_kind[kind];
    store(pvar, value, 0, total);
    return OPAL_SUCCESS;
}

static int read_row(const mca_base_pvar_t *pvar, void *values, void *object)
{
    (void)object;
    const counter_row_t *row = pvar->ctx;
    for (int kind = 0; kind < row->owner->kinds; kind++)
        store(pvar, values, kind, row->by_kind[kind]);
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
    counters_t *counters = ((counter_row_t *)pvar->ctx)->owner;
    if (event == MCA_BASE_PVAR_HANDLE_BIND) {
        *count = pvar->get_value == read_row ? counters->kinds : 1;
        counters->watchers++;
    } else if (event == MCA_BASE_PVAR_HANDLE_UNBIND) {
        INVARIANT(counters->watchers > 0);
        counters->watchers--;
    }
    return OPAL_SUCCESS;
}

static void register_row(const void *component, const onc_vocabulary_t *vocabulary,
                         const char *route, onc_measure_t measure, counter_row_t *row)
{
    char name[64], help[1024];
    int name_length = snprintf(name, sizeof name, "%s_%s", route, measures[measure].name);
    int help_length = snprintf(help, sizeof help, "%s this rank's %ss by the %s route",
                               measures[measure].help, vocabulary->noun, route);
    mca_base_component_pvar_register(component, name, help, OPAL_INFO_LVL_4,
                                     measures[measure].class, measures[measure].type, NULL,
                                     MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY,
                                     read_total, NULL, follow_handle, row);

    snprintf(name + name_length, sizeof name - name_length, "_by_%s", vocabulary->noun);
    for (unsigned kind = 0; kind < vocabulary->kinds && help_length < (int)sizeof help; kind++) {
        help_length +=
            snprintf(help + help_length, sizeof help - help_length, "%s %s",
                     kind ? "," : "; one value each for",
                     vocabulary->call_names[(size_t)kind * vocabulary->forms] + strlen("MPI_"));
    }
    mca_base_component_pvar_register(component, name, help, OPAL_INFO_LVL_5,
                                     measures[measure].class, measures[measure].type, NULL,
                                     MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY,
                                     read_row, NULL, follow_handle, row);
}

static void register_word(const void *component, const char *name, const char *help, int class,
                          atomic_ullong *word)
{
    mca_base_component_pvar_register(
        component, name, help, OPAL_INFO_LVL_4, class, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL,
        MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS,
        read_level, NULL, NULL, word);
}

void onc_counters_register_level(const void *component, const char *name, const char *help,
                                 atomic_ullong *level)
{
    register_word(component, name, help, MCA_BASE_PVAR_CLASS_LEVEL, level);
}

void onc_counters_register_count(const void *component, const char *name, const char *help,
                                 atomic_ullong *count)
{
    register_word(component, name, help, MCA_BASE_PVAR_CLASS_COUNTER, count);
}

void counters_register(counters_t *counters, const onc_vocabulary_t *vocabulary,
                       const void *component)
{
    INVARIANT(vocabulary->kinds <= ONC_MOST_KINDS && vocabulary->routes <= ONC_MOST_ROUTES);
    counters->kinds = (int)vocabulary->kinds;
    for (unsigned route = 0; route < vocabulary->routes; route++) {
        for (onc_measure_t measure = 0; measure < ONC_MEASURE_COUNT; measure++) {
            counter_row_t *row = &counters->rows[route][measure];
            row->owner = counters;
            register_row(component, vocabulary, vocabulary->route_names[route], measure, row);
        }
    }
}
