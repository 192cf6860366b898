#include "collectives/call/observing.h"

#include "collectives/call/settings.h"
#include "runtime/observe/usage.h"

#include <ctype.h>
#include <stdio.h>

enum {
    VERBOSE_EVERY_CALL = 2,
    NAME_SIZE = 40
};

_Static_assert((int)KIND_COUNT <= ONC_MOST_KINDS && (int)ROUTE_COUNT <= ONC_MOST_ROUTES,
               "the counters need room for every collective and route");

static char call_names[KIND_COUNT][FORM_COUNT][NAME_SIZE];

/* As the program spells them: "MPI_Bcast", "MPI_Ibcast", "MPI_Bcast_init". */
static void spell_call_names(void)
{
    for (kind_t kind = 0; kind < KIND_COUNT; kind++) {
        const char *name = kind_name(kind);
        char(*names)[NAME_SIZE] = call_names[kind];
        snprintf(names[FORM_BLOCKING], NAME_SIZE, "MPI_%s", name);
        snprintf(names[FORM_NONBLOCKING], NAME_SIZE, "MPI_I%c%s", tolower(name[0]), name + 1);
        snprintf(names[FORM_PERSISTENT], NAME_SIZE, "MPI_%s_init", name);
    }
}

static const char *call_name(unsigned kind, unsigned form)
{
    return call_names[kind][form];
}

static const onc_vocabulary_t vocabulary = {
    .component = "coll_nccl",
    .noun = "collective",
    .kinds = KIND_COUNT,
    .forms = FORM_COUNT,
    .routes = ROUTE_COUNT,
    .reasons = REASON_COUNT,
    .kind_name = kind_name,
    .form_name = form_name,
    .call_name = call_name,
    .route_name = route_name,
    .reason_text = reason_text,
    .reason_remedy = reason_remedy,
};

onc_observer_t coll_observer = {.vocabulary = &vocabulary};

void observe_register(const void *component)
{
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
}

void observe_start(int world_rank)
{
    const onc_observer_options_t options = {.log = settings.verbose >= VERBOSE_EVERY_CALL,
                                            .nvtx = settings.nvtx,
                                            .report_dir = settings.report_dir,
                                            .trace_dir = settings.trace_dir};
    onc_observing = (onc_observing_t){options, settings.strict};
    spell_call_names();
    onc_observer_start(&coll_observer, world_rank, &options);
}

void observe_stop(void)
{
    onc_observer_stop(&coll_observer);
    onc_observing = (onc_observing_t){.options = {.report_dir = "", .trace_dir = ""}};
}
