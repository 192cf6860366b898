/*
 * CUDA's own test, cuCtxRecordEvent, spoils every open capture, and a capture on a non-blocking
 * stream cannot be detected. A thread of ours runs at any moment, so it uses sentinels instead:
 * modules that are loaded only to be unloaded. Unloading waits for the context's work, holds up no
 * other thread and spoils nothing. If it returns at once, the context is idle.
 */
#include "runtime/cuda/idle.h"

#include "runtime/cuda/order.h"
#include "runtime/cuda/settings.h"
#include "runtime/util/clock.h"
#include "runtime/util/help.h"

#include <sched.h>
#include <stdlib.h>

ONC_EMBED(sentinel_image, "sentinel.fatbin");

enum {
    SENTINELS = 4,
    /*
     * The time-out doubles with each test that fails, for a context that is always a little busy.
     * After this many, tests no longer wait at all.
     */
    MAX_BACKOFFS = 4,
    RELEASE_OVERHEAD_BYTES = 4 << 10
};

static const uint64_t idle_timeout = 10 * MILLISECOND;

typedef struct release {
    struct release *next;
    onc_release_fn run;
    void *thing;
} release_t;

typedef struct {
    onc_mutex_t lock;
    CUevent work; /* stands for all of the context's work at the last test */
    bool was_busy;
    int backoffs; /* tests in a row that have timed out */
    CUmodule sentinels[SENTINELS];
    atomic_int sentinel_count;
    atomic_bool wants_sentinels;
    release_t *_Atomic releases;
    atomic_size_t held_bytes;
} idle_t;

static void run_releases(idle_t *idle, bool context_alive)
{
    idle->held_bytes = 0;
    release_t *next = NULL;
    for (release_t *release = atomic_exchange(&idle->releases, NULL); release != NULL;
         release = next) {
        next = release->next;
        release->run(release->thing, context_alive);
        free(release);
    }
}

static CUresult create_idle(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    idle_t *idle = part;
    idle->lock = (onc_mutex_t)ONC_MUTEX(ONC_LOCK_IDLE);
    return ONC_CUDA(cuEventCreate, &idle->work, CU_EVENT_DISABLE_TIMING);
}

static void destroy_idle(void *part, bool context_alive)
{
    idle_t *idle = part;
    run_releases(idle, context_alive);
    while (context_alive && idle->sentinel_count > 0) {
        ONC_CUDA(cuModuleUnload, idle->sentinels[--idle->sentinel_count]);
    }
    if (context_alive && idle->work != NULL) {
        ONC_CUDA(cuEventDestroy, idle->work);
    }
}

/* NULL if the context has failed or is gone. */
static idle_t *idle_of(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(idle_t), create_idle, destroy_idle};
    idle_t *idle = gpu->parts[ONC_PART_IDLE];
    if (idle == NULL && onc_gpu_alive(gpu)) {
        onc_gpu_part(gpu, ONC_PART_IDLE, &class, (void **)&idle);
    }
    return idle;
}

/* A driver older than CUDA 12.5 cannot tell of non-blocking streams. */
static CUresult query_work(onc_gpu_t *gpu, const idle_t *idle)
{
    return onc_cuda.cuCtxRecordEvent != NULL ? ONC_CUDA(cuEventQuery, idle->work)
                                             : order_query_blocking_streams(gpu);
}

static bool poll_with_backoff(onc_gpu_t *gpu, idle_t *idle)
{
    uint64_t deadline =
        clock_now() + (idle->backoffs < MAX_BACKOFFS ? idle_timeout << idle->backoffs : 0);
    for (bool late = false; !late; sched_yield()) {
        late = clock_now() >= deadline;
        /* After an error, no work is left to wait for. */
        if (query_work(gpu, idle) != CUDA_ERROR_NOT_READY) {
            idle->backoffs = 0;
            return true;
        }
    }
    idle->backoffs += idle->backoffs < MAX_BACKOFFS ? 1 : 0;
    return false;
}

static bool test_with_event(onc_gpu_t *gpu, idle_t *idle)
{
    ONC_LOCKED(&idle->lock);
    if (order_sees_capture(gpu) ||
        (idle->was_busy && query_work(gpu, idle) == CUDA_ERROR_NOT_READY)) {
        return false;
    }
    if (onc_cuda.cuCtxRecordEvent != NULL) {
        ONC_CUDA(cuCtxRecordEvent, gpu->context, idle->work);
    }
    idle->was_busy = !poll_with_backoff(gpu, idle);
    return !idle->was_busy;
}

/* The application may be resetting the device, and CUDA crashes on a module that is gone. */
static bool context_is_active(onc_gpu_t *gpu)
{
    unsigned flags = 0;
    int active = 0;
    ONC_CUDA(cuDevicePrimaryCtxGetState, gpu->device, &flags, &active);
    return (active != 0 || !gpu->primary) && onc_gpu_alive(gpu);
}

/*
 * An unload that had to wait ends just when the application is likely to launch more work, so the
 * context then counts as busy.
 */
static bool test_with_sentinel(onc_gpu_t *gpu, idle_t *idle)
{
    onc_lock(&idle->lock);
    CUmodule sentinel = idle->sentinel_count > 0 ? idle->sentinels[--idle->sentinel_count] : NULL;
    onc_unlock(&idle->lock);
    if (sentinel == NULL) {
        idle->wants_sentinels = true;
        return false;
    }
    uint64_t start = clock_now();
    return context_is_active(gpu) && ONC_CUDA(cuModuleUnload, sentinel) == CUDA_SUCCESS &&
           clock_now() - start < idle_timeout;
}

static void load_sentinels(idle_t *idle)
{
    ONC_LOCKED(&idle->lock);
    while (idle->sentinel_count < SENTINELS &&
           ONC_CUDA(cuModuleLoadData, &idle->sentinels[idle->sentinel_count], sentinel_image) ==
               CUDA_SUCCESS) {
        idle->sentinel_count++;
    }
}

static bool use_if_idle(onc_gpu_t *gpu, bool (*test)(onc_gpu_t *, idle_t *), bool (*confirm)(void))
{
    idle_t *idle = idle_of(gpu);
    if (idle == NULL) {
        return true;
    }
    bool alive = onc_gpu_alive(gpu);
    bool switched = alive && onc_gpu_enter(gpu);
    bool must_test = alive && onc_cuda_settings.idle_test;
    bool is_idle = !must_test || (test(gpu, idle) && (confirm == NULL || confirm()));
    if (is_idle) {
        run_releases(idle, alive);
    }
    /*
     * Loading is slow. Unless none is left, do it only while the application is held in an MPI call
     * and cannot launch a kernel meanwhile.
     */
    if (is_idle && must_test &&
        (test == test_with_event || confirm != NULL || idle->sentinel_count == 0)) {
        load_sentinels(idle);
    }
    onc_gpu_leave(switched);
    return is_idle;
}

static _Thread_local bool never_tests;

void onc_idle_never_test(void)
{
    never_tests = true;
}

bool onc_idle_is_never_tested(void)
{
    return never_tests;
}

bool onc_gpu_idle(onc_gpu_t *gpu)
{
    return !never_tests && !onc_driver_forbidden() && use_if_idle(gpu, test_with_event, NULL);
}

bool idle_await(onc_gpu_t *gpu, bool (*confirm)(void))
{
    return use_if_idle(gpu, test_with_sentinel, confirm);
}

void onc_idle_rearm(onc_gpu_t *gpu)
{
    idle_t *idle = gpu != NULL ? gpu->parts[ONC_PART_IDLE] : NULL;
    if (idle != NULL && idle->wants_sentinels && atomic_exchange(&idle->wants_sentinels, false)) {
        onc_gpu_idle(gpu);
    }
}

void onc_release_when_idle(onc_gpu_t *gpu, onc_release_fn release, void *thing, size_t bytes)
{
    idle_t *idle = idle_of(gpu);
    release_t *added = idle != NULL ? malloc(sizeof *added) : NULL;
    if (added == NULL) {
        bool alive = onc_gpu_alive(gpu);
        bool switched = alive && onc_gpu_enter(gpu);
        release(thing, alive);
        onc_gpu_leave(switched);
        return;
    }
    *added = (release_t){idle->releases, release, thing};
    while (!atomic_compare_exchange_weak(&idle->releases, &added->next, added)) {
    }
    idle->held_bytes += bytes + RELEASE_OVERHEAD_BYTES;
    if (idle->held_bytes >= ONC_RELEASE_SOON) {
        onc_gpu_idle(gpu);
    }
}
