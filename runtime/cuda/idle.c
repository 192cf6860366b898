/*
 * The test records an event for the whole context. That would spoil any open capture, so during one
 * we rely on an event from just before it, unless something has been launched since.
 */
#include "runtime/cuda/idle.h"

#include "runtime/cuda/context_wait.h"
#include "runtime/cuda/gate.h"
#include "runtime/cuda/hooks.h"
#include "runtime/util/clock.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /*
     * The patience for set-up doubles with each test that fails, for a context that is always a
     * little busy. After this many, tests no longer wait at all.
     */
    MAX_BACKOFFS = 4,
    RELEASE_OVERHEAD_BYTES = 4 << 10
};

static const uint64_t set_up_patience = 10 * MILLISECOND;

typedef struct release {
    struct release *next;
    onc_release_fn run;
    void *thing;
} release_t;

typedef struct {
    /* These belong to the thread that has closed the gate, or that begins the first capture. */
    context_wait_t work;   /* stands for all of the context's work when it was last recorded */
    bool precedes_capture; /* it was recorded as the oldest open capture began */
    bool was_busy;         /* at the last test for set-up */
    int backoffs;          /* such tests in a row that have failed */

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
    return context_wait_create(&((idle_t *)part)->work);
}

static void destroy_idle(void *part, bool context_alive)
{
    idle_t *idle = part;
    run_releases(idle, context_alive);
    context_wait_destroy(&idle->work, context_alive);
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

void idle_record_before_capture(onc_gpu_t *gpu)
{
    idle_t *idle = gpu->parts[ONC_PART_IDLE];
    if (idle != NULL && onc_gpu_alive(gpu)) {
        ONC_IN_CONTEXT(gpu);
        idle->precedes_capture = !context_wait_blocks() && context_wait_record(&idle->work, gpu);
    }
}

static bool record_work(onc_gpu_t *gpu, idle_t *idle)
{
    if (onc_application.open_captures > 0) {
        return idle->precedes_capture && !onc_application.has_launched_beside_capture;
    }
    return context_wait_record(&idle->work, gpu);
}

static bool await_work(onc_gpu_t *gpu, idle_t *idle, uint64_t patience)
{
    uint64_t deadline = clock_now() + MAX(patience, context_wait_least_patience());
    bool is_recorded = false;
    for (bool late = false; !late; sched_yield()) {
        late = clock_now() >= deadline;
        if (!is_recorded && gate_is_clear()) {
            if (!onc_gpu_alive(gpu) || !record_work(gpu, idle)) {
                return gpu->gone;
            }
            is_recorded = true;
        }
        if (is_recorded && context_wait_is_over(&idle->work)) {
            return true;
        }
    }
    return false;
}

static bool await_work_for_set_up(onc_gpu_t *gpu, idle_t *idle)
{
    if (idle->was_busy && !context_wait_is_over(&idle->work)) {
        return false;
    }
    bool has_patience = idle->backoffs < MAX_BACKOFFS;
    idle->was_busy = !await_work(gpu, idle, has_patience ? set_up_patience << idle->backoffs : 0);
    if (!idle->was_busy) {
        idle->backoffs = 0;
    } else if (has_patience && onc_application.open_captures == 0) {
        idle->backoffs++;
    }
    return !idle->was_busy;
}

bool onc_idle_begin(onc_gpu_t *gpu, uint64_t patience)
{
    if (!onc_application.is_hooked || onc_driver_forbidden()) {
        return false;
    }
    idle_t *idle = idle_of(gpu);
    gate_close();
    bool alive = onc_gpu_alive(gpu);
    bool switched = alive && onc_gpu_enter(gpu);
    bool is_idle = !alive;
    if (alive && idle != NULL) {
        is_idle = patience == ONC_FOR_SET_UP ? await_work_for_set_up(gpu, idle)
                                             : await_work(gpu, idle, patience);
    }
    if (is_idle && idle != NULL) {
        run_releases(idle, !gpu->gone);
    }
    onc_gpu_leave(switched);
    if (!is_idle) {
        gate_open();
    }
    return is_idle;
}

void onc_idle_end(void)
{
    gate_open();
}

void onc_idle_admit_nccl(void)
{
    gate_admit_own_threads();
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
    if (idle->held_bytes >= ONC_RELEASE_SOON && onc_idle_begin(gpu, ONC_BRIEFLY)) {
        onc_idle_end();
    }
}
