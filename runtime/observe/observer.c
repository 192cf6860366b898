#include "runtime/observe/observer.h"

#include "runtime/util/clock.h"
#include "runtime/util/invariant.h"
#include "runtime/util/lock.h"

#include <ctype.h>
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>

#include "opal/util/proc.h"

onc_observing_t onc_observing;
const char *const onc_copy_route_names[] = {"direct", "staged"};

static nvtxDomainHandle_t nvtx_domain;

/* Numbers the call, so that the two lines of overlapping calls can be paired. */
static void log_begin(observation_t *observation)
{
    static _Atomic uint64_t calls;
    observation->serial = ++calls;

    char name[256];
    snprintf(name, sizeof name, "%s", observation->communicator);
    for (char *letter = name; *letter; letter++) {
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    }
    fprintf(stderr, "ompi-nccl: rank %d: begin #%" PRIu64 " %s, %zu bytes on \"%s\"\n",
            (int)OPAL_PROC_MY_NAME.vpid, observation->serial, observation->name, observation->bytes,
            name);
}

static void log_end(const onc_observer_t *observer, const observation_t *observation,
                    const onc_outcome_t *outcome)
{
    char reason[256] = "", error[32] = "";
    if (outcome->reason != 0)
        snprintf(reason, sizeof reason, " (%s)",
                 observer->vocabulary->reason_table[outcome->reason].text);
    if (outcome->mpi_error)
        snprintf(error, sizeof error, ", MPI error %d", outcome->mpi_error);
    fprintf(stderr, "ompi-nccl: rank %d: end #%" PRIu64 " %s, route %s%s, %.1f us%s\n",
            (int)OPAL_PROC_MY_NAME.vpid, observation->serial, observation->name,
            observer->vocabulary->route_names[outcome->route], reason,
            (double)outcome->nanoseconds / 1e3, error);
}

/* NVTX's push and pop would not do, because nonblocking calls overlap and end on any thread. */
static uint64_t range_begin(const observation_t *observation)
{
    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = observation->bytes,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = observation->name,
    };
    return nvtxDomainRangeStartEx(nvtx_domain, &attributes);
}

void onc_observer_register(onc_observer_t *observer, const void *component)
{
    counters_register(&observer->counters, observer->vocabulary, component);
}

void onc_observer_start(onc_observer_t *observer)
{
    static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_OBSERVERS);
    if (observer->started)
        return;
    ONC_LOCKED(&lock);
    if (observer->started) /* by another thread, meanwhile */
        return;
    observer->log = onc_observing.log;
    observer->nvtx = onc_observing.nvtx;
    if (observer->nvtx && !nvtx_domain)
        nvtx_domain = nvtxDomainCreateA("ompi-nccl"); /* loads the profiler's library, if any */
    bool recording = recorder_start(&observer->recorder, observer->vocabulary,
                                    onc_observing.report_dir, onc_observing.trace_dir);
    observer->watching = recording || observer->log || observer->nvtx;
    if (observer->watching)
        observer->counters.watchers++;
    observer->started = true;
}

void onc_observer_stop(onc_observer_t *observer)
{
    if (observer->watching)
        observer->counters.watchers--;
    recorder_stop(&observer->recorder);
    observer->started = observer->watching = observer->log = observer->nvtx = false;
}

void onc_observer_begin(onc_observer_t *observer, observation_t *observation)
{
    const onc_vocabulary_t *vocabulary = observer->vocabulary;
    INVARIANT(observation->kind < vocabulary->kinds && observation->form < vocabulary->forms);
    observation->name =
        vocabulary->call_names[observation->kind * vocabulary->forms + observation->form];
    if (observer->log)
        log_begin(observation);
    if (observer->nvtx)
        observation->nvtx_range = range_begin(observation);
    recorder_begin(&observer->recorder, observation);
}

void onc_observer_end(onc_observer_t *observer, const observation_t *observation, unsigned route,
                      unsigned reason, int mpi_error)
{
    if (!observation->begin_ns) /* it began before anyone was watching */
        return;
    INVARIANT(route < observer->vocabulary->routes && reason < observer->vocabulary->reasons);
    onc_outcome_t outcome = {route, reason, mpi_error, clock_now() - observation->begin_ns};
    counters_add(&observer->counters, observation, &outcome);
    recorder_end(&observer->recorder, observation, &outcome);
    if (observer->nvtx)
        nvtxDomainRangeEnd(nvtx_domain, observation->nvtx_range);
    if (observer->log)
        log_end(observer, observation, &outcome);
}
