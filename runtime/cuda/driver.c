#include "runtime/cuda/driver.h"

#include "runtime/cuda/hooks.h"
#include "runtime/util/lock.h"
#include "runtime/util/symbols.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

onc_driver_t onc_cuda;

static const char *problem;
static const char *_Atomic failed_at[CUDA_ERROR_UNKNOWN + 1];

static void load(void)
{
    static const char *const names[] = {ONC_DRIVER_CALLS(ONC_SYMBOL_NAME)};
    /* Oldest first, since loading stops at the first that is missing. */
    static const char *const newer[] = {"cuCtxSetFlags", "cuFuncGetName", "cuKernelGetName",
                                        "cuStreamGetGreenCtx", "cuCtxRecordEvent"};
    onc_driver_t table = {0};
    problem = onc_symbols_load("libcuda.so.1", names, sizeof names / sizeof *names, &table);
    if (problem == NULL) {
        free((void *)onc_symbols_load("libcuda.so.1", newer, sizeof newer / sizeof *newer,
                                      (void *)&table.cuCtxSetFlags));
        onc_cuda = table;
        hooks_install();
    }
}

bool onc_driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return problem == NULL;
}

bool onc_driver_started(void)
{
    static atomic_bool started;
    CUcontext unused = NULL;
    if (!started && onc_cuda.cuCtxGetCurrent != NULL &&
        onc_cuda.cuCtxGetCurrent(&unused) != CUDA_ERROR_NOT_INITIALIZED) {
        started = true;
    }
    return started;
}

bool onc_driver_forbidden(void)
{
    CUcontext unused = NULL;
    return onc_cuda.cuCtxGetCurrent != NULL &&
           onc_cuda.cuCtxGetCurrent(&unused) == CUDA_ERROR_NOT_PERMITTED;
}

const char *onc_driver_problem(void)
{
    return problem;
}

const char *onc_cuda_error_name(CUresult result)
{
    if (result == ONC_ERROR_GARBLED) {
        return "other bytes arrived than were sent";
    }
    if (result == ONC_ERROR_NO_HOOKS) {
        return onc_hooks_problem();
    }
    const char *name = NULL;
    onc_cuda.cuGetErrorName(result, &name);
    return name != NULL ? name : "an unknown CUDA error";
}

void onc_cuda_note_failure(CUresult result, const char *site)
{
    if (result <= CUDA_ERROR_UNKNOWN) {
        atomic_store_explicit(&failed_at[result], site, memory_order_relaxed);
    }
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* Each text is kept once and for good, since a call may report it much later. */
const char *onc_cuda_failure(CUresult result)
{
    static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_FAILURES);
    static void *texts;
    const char *name = onc_cuda_error_name(result);
    const char *site = result <= CUDA_ERROR_UNKNOWN ? failed_at[result] : NULL;
    char *text = NULL;
    if (site == NULL || asprintf(&text, "%s failed with %s at %s", site, name,
                                 basename(site + strlen(site) + 1)) < 0) {
        return name;
    }
    ONC_LOCKED(&lock);
    char **found = tsearch(text, &texts, compare_texts);
    const char *kept = found != NULL ? *found : name;
    if (kept != text) {
        free(text);
    }
    return kept;
}
