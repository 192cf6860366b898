#include "collectives/call/observing.h"

#include "collectives/call/pattern.h"
#include "collectives/call/settings.h"
#include "runtime/observe/usage.h"

#include <ctype.h>
#include <stdio.h>

enum {
    VERBOSE_EVERY_CALL = 2
};

_Static_assert((int)KIND_COUNT <= ONC_MOST_KINDS && (int)ROUTE_COUNT <= ONC_MOST_ROUTES,
               "the counters need room for every collective and route");

static char call_names[KIND_COUNT * FORM_COUNT][ONC_NAME_SIZE];
static const char *const form_names[FORM_COUNT] = {"blocking", "nonblocking", "persistent"};

/* As the program spells them: "MPI_Bcast", "MPI_Ibcast", "MPI_Bcast_init". */
static void spell_call_names(void)
{
    for (kind_t kind = 0; kind < KIND_COUNT; kind++) {
        const char *name = patterns[kind].name;
        char(*names)[ONC_NAME_SIZE] = &call_names[(size_t)kind * FORM_COUNT];
        snprintf(names[FORM_BLOCKING], ONC_NAME_SIZE, "MPI_%s", name);
        snprintf(names[FORM_NONBLOCKING], ONC_NAME_SIZE, "MPI_I%c%s", tolower(name[0]), name + 1);
        snprintf(names[FORM_PERSISTENT], ONC_NAME_SIZE, "MPI_%s_init", name);
    }
}

static const onc_vocabulary_t vocabulary = {"collective", KIND_COUNT,   FORM_COUNT,
                                            ROUTE_COUNT,  REASON_COUNT, call_names,
                                            form_names,   route_names,  reasons};

onc_observer_t coll_observer = {.vocabulary = &vocabulary};

void observe_register(const void *component)
{
    spell_call_names();
    onc_observer_register(&coll_observer, component);
    onc_counters_register_level(component, "mapped_bytes",
                                "Bytes of other ranks' device memory that this rank has mapped",
                                &onc_usage.mapped_bytes);
    onc_counters_register_level(component, "device_bytes",
                                "Bytes of device memory that the plug-in holds, NCCL's aside",
                                &onc_usage.device_bytes);
    onc_counters_register_level(component, "pinned_bytes",
                                "Bytes of pinned host memory held for staging",
                                &onc_usage.pinned_bytes);
    onc_counters_register_level(component, "comms", "Live NCCL communicators",
                                &onc_usage.nccl_comms);
    onc_counters_register_count(
        component, "late_launches",
        "Launches that were held up for so long that the copy engines were to take over",
        &onc_usage.late_launches);
}

void observe_start(void)
{
    onc_observing = (onc_observing_t){settings.verbose >= VERBOSE_EVERY_CALL, settings.nvtx,
                                      settings.strict, settings.report_dir, settings.trace_dir};
    onc_observer_start(&coll_observer);
}

void observe_stop(void)
{
    onc_observer_stop(&coll_observer);
    onc_observing = (onc_observing_t){0};
}
