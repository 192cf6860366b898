/* Counters and injected faults: the other side of sim.h. */
#include "tests/sim/cuda/core.h"

#include <limits.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct call call_t;
struct call {
    char name[48];
    call_t *next;
    uint64_t count;
    uint64_t first_failure;
    int failures_left;
    int error;
};

static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t environment_read = PTHREAD_ONCE_INIT;
static void *calls_by_name;
static call_t *calls;
static _Atomic uint64_t counters[SIM_COUNTER_COUNT];

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static call_t *find_call(const char *name)
{
    call_t key = {0};
    const size_t unversioned = strcspn(name, "_");
    memcpy(key.name, name, unversioned < sizeof key.name ? unversioned : sizeof key.name - 1);
    call_t **found = tfind(&key, &calls_by_name, compare_names);
    if (found) {
        return *found;
    }
    call_t *call = onc_sim_calloc(sizeof *call);
    *call = key;
    call->next = calls;
    calls = call;
    tsearch(call, &calls_by_name, compare_names);
    return call;
}

static void arm(const char *name, int nth, int times, int error)
{
    if (nth < 1) {
        onc_sim_abort("a fault in %s has nth=%d; the next call is 1", name, nth);
    }
    pthread_mutex_lock(&calls_lock);
    call_t *call = find_call(name);
    call->first_failure = call->count + (uint64_t)nth;
    call->failures_left = times;
    call->error = error;
    pthread_mutex_unlock(&calls_lock);
}

static bool read_option(const char *option, const char *prefix, int *value)
{
    if (strncmp(option, prefix, strlen(prefix)) != 0) {
        return false;
    }
    const char *digits = option + strlen(prefix);
    char *end;
    const long number = strtol(digits, &end, 10);
    *value = (int)number;
    return end != digits && !*end && number >= 0 && number <= INT_MAX;
}

static void read_fault(char *fault)
{
    const char *name = strsep(&fault, ":");
    int rank = sim_world_rank(), nth = 1, times = SIM_ALWAYS, error = SIM_USUAL_ERROR;
    for (const char *option; (option = strsep(&fault, ":"));) {
        if (!read_option(option, "rank=", &rank) && !read_option(option, "nth=", &nth) &&
            !read_option(option, "times=", &times) && !read_option(option, "error=", &error)) {
            onc_sim_abort("ONC_SIM_FAIL has \"%s\"; use CALL[:rank=R][:nth=N][:times=T][:error=E]",
                          option);
        }
    }
    if (rank == sim_world_rank()) {
        arm(name, nth, times, error);
    }
}

static void read_environment(void)
{
    const char *text = getenv("ONC_SIM_FAIL");
    char *copy = text ? strdup(text) : NULL;
    for (char *rest = copy, *fault; (fault = strsep(&rest, ","));) {
        read_fault(fault);
    }
    free(copy);
}

int onc_sim_fault(const char *name, int usual_error)
{
    pthread_once(&environment_read, read_environment);
    pthread_mutex_lock(&calls_lock);
    call_t *call = find_call(name);
    int error = 0;
    if (++call->count >= call->first_failure && call->failures_left != 0) {
        call->failures_left -= call->failures_left > 0;
        error = call->error == SIM_USUAL_ERROR ? usual_error : call->error;
    }
    pthread_mutex_unlock(&calls_lock);
    return error;
}

static void fail(const char *name, int nth, int times, int error)
{
    pthread_once(&environment_read, read_environment);
    arm(name, nth, times, error);
}

static void clear_faults(void)
{
    pthread_once(&environment_read, read_environment);
    pthread_mutex_lock(&calls_lock);
    for (call_t *call = calls; call; call = call->next) {
        call->failures_left = 0;
    }
    pthread_mutex_unlock(&calls_lock);
}

static uint64_t count_calls(const char *name)
{
    pthread_mutex_lock(&calls_lock);
    const uint64_t count = find_call(name)->count;
    pthread_mutex_unlock(&calls_lock);
    return count;
}

void onc_sim_count(sim_counter_t counter, int64_t change)
{
    counters[counter] += (uint64_t)change;
}

uint64_t sim_counter(sim_counter_t counter)
{
    return counters[counter];
}

ONC_EXPORT const sim_control_t onc_sim_control = {fail, clear_faults, count_calls, sim_counter};
