/* The lock, messages and settings. */
#include "tests/sim/cuda/core.h"

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/queue.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool sim_inside_task;

void sim_unlock_scope(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&sim_lock);
}

CUresult sim_lock_for(needs_t needs)
{
    pthread_mutex_lock(&sim_lock);
    if (needs >= NEEDS_INIT) {
        TRY(sim_driver_state());
    }
    return needs == NEEDS_CONTEXT ? sim_context_state(sim_current()) : CUDA_SUCCESS;
}

static bool starts_with_any(const char *call, const char *const *prefixes)
{
    while (*prefixes && strncmp(call, *prefixes, strlen(*prefixes)) != 0) {
        prefixes++;
    }
    return *prefixes != NULL;
}

static const char *const held_up_by_exclusive_waits[] = {
    "cuLaunch", "cuGraphLaunch", "cuMemAlloc", "cuMemcpy", "cuMemset", "cuStreamWrite", NULL};

static const char *const unsafe_in_a_capture[] = {"cuStreamQuery",       "cuStreamSynchronize",
                                                  "cuEventQuery",        "cuEventSynchronize",
                                                  "cuMemAlloc",          "cuMemFree",
                                                  "cuMemHostAlloc",      "cuMemHostRegister",
                                                  "cuMemHostUnregister", "cuPointerSetAttribute",
                                                  "cuGraphInstantiate",  "cuGraphExecDestroy",
                                                  "cuModuleUnload",      NULL};

CUresult sim_enter(const char *call, needs_t needs, CUresult usual_error)
{
    const CUresult injected = onc_sim_fault(call, usual_error);
    const CUresult state = sim_lock_for(needs);
    REQUIRE(!sim_inside_task, CUDA_ERROR_NOT_PERMITTED);
    TRY(state);
    if (sim_current() && sim_current()->exclusive_waiters > 0 &&
        starts_with_any(call, held_up_by_exclusive_waits)) {
        sim_wait_for_exclusive_waiters(sim_current());
    }
    if (sim_capture_forbids_unsafe_calls() && starts_with_any(call, unsafe_in_a_capture)) {
        return sim_capture_spoil_by_unsafe_call();
    }
    return injected;
}

/* One write, so that the ranks' lines do not mix. */
static void say(const char *format, va_list arguments)
{
    char text[512];
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): both callers start it */
    vsnprintf(text, sizeof text, format, arguments);
    const int rank = sim_world_rank();
    if (rank < 0) {
        fprintf(stderr, "simulator: %s\n", text);
    } else {
        fprintf(stderr, "simulator: rank %d: %s\n", rank, text);
    }
}

void onc_sim_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void onc_sim_abort(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

void *onc_sim_calloc(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) {
        onc_sim_abort("no host memory for %zu bytes", bytes);
    }
    return memory;
}

long sim_setting(const char *variable, long fallback, long most)
{
    const char *text = getenv(variable);
    if (!text) {
        return fallback;
    }
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > most) {
        onc_sim_abort("%s is \"%s\"; give a number from 0 to %ld", variable, text, most);
    }
    return value;
}

int sim_world_rank(void)
{
    const char *text = getenv("OMPI_COMM_WORLD_RANK");
    return text ? (int)strtol(text, NULL, 10) : -1;
}
