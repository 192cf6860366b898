/*
 * The reaper unmaps memory that peers have freed. That is safe only while the context is idle, and
 * it stays idle only while the application launches nothing. So the reaper asks for a window: the
 * application's next MPI call waits until the unmapping is done. If no call comes in time, the
 * reaper goes ahead, since the application is unlikely to launch at that very moment.
 */
#include "runtime/ipc/reaper.h"

#include "runtime/cuda/idle.h"
#include "runtime/ipc/mappings.h"
#include "runtime/progress/background.h"
#include "runtime/progress/job.h"
#include "runtime/util/clock.h"

#include <sched.h>
#include <unistd.h>

static const uint64_t retry_period = 200 * MILLISECOND;

/* How long the reaper waits for a call, and a call for a context that is busy. */
static const uint64_t window_timeout = 10 * MILLISECOND;
static const uint64_t longest_window = SECOND;

static atomic_bool running;
static onc_job_t *job; /* the background thread's */
static bool met_busy_context;

static bool move_window(segment_t *own, reaper_window_t from, reaper_window_t to)
{
    return atomic_compare_exchange_strong(&own->reaper_window, &from, to);
}

void onc_reaper_give_way(void)
{
    segment_t *own = running ? onc_segment_own()->segment : NULL;
    if (own == NULL || own->reaper_window != WINDOW_WANTED ||
        !move_window(own, WINDOW_WANTED, WINDOW_GRANTED)) {
        return;
    }
    uint64_t start = clock_now();
    for (reaper_window_t window = WINDOW_GRANTED;
         window == WINDOW_GRANTED || window == WINDOW_IN_USE; window = own->reaper_window) {
        uint64_t waited = clock_now() - start;
        if ((waited > window_timeout && move_window(own, WINDOW_GRANTED, WINDOW_MISSED)) ||
            waited > longest_window) {
            return;
        }
        sched_yield();
    }
}

/* False if no call has come. */
static bool await_window(segment_t *own)
{
    enum {
        POLL_US = 50
    };
    move_window(own, WINDOW_CLOSED, WINDOW_WANTED);
    move_window(own, WINDOW_MISSED, WINDOW_WANTED);
    for (uint64_t end = clock_now() + window_timeout;
         own->reaper_window == WINDOW_WANTED && clock_now() < end;) {
        usleep(POLL_US);
    }
    return !move_window(own, WINDOW_WANTED, WINDOW_MISSED);
}

static bool use_window(void)
{
    segment_t *own = onc_segment_own()->segment;
    return move_window(own, WINDOW_GRANTED, WINDOW_IN_USE) || own->reaper_window == WINDOW_IN_USE;
}

/* An owner may be waiting for its freed memory. reaper_busy_since tells it when to stop. */
static bool await_idle(onc_gpu_t *gpu)
{
    segment_t *own = onc_segment_own()->segment;
    bool granted = await_window(own);
    if (own->reaper_busy_since == 0) {
        own->reaper_busy_since = clock_now();
    }
    bool idle = idle_await(gpu, granted ? use_window : NULL);
    if (idle) {
        own->reaper_busy_since = 0;
    }
    return idle;
}

static void unmap_stale(void *segment)
{
    segment_t *own = segment;
    do {
        met_busy_context = !onc_mappings_reap(await_idle);
        own->reaper_window = WINDOW_CLOSED;
    } while (!met_busy_context && mappings_are_stale());
}

/* Waiting for an idle context blocks, so a job does it. */
static uint64_t reap(void)
{
    segment_t *own = onc_segment_own()->segment;
    if (job != NULL) {
        if (!onc_job_is_finished(job)) {
            return MILLISECOND;
        }
        onc_job_finish(job);
        job = NULL;
        if (met_busy_context) {
            return retry_period;
        }
    }
    if (!mappings_are_stale()) {
        own->reaper_busy_since = 0;
        return ONC_UNTIL_WOKEN;
    }
    job = onc_job_start(unmap_stale, own, NULL);
    return MILLISECOND;
}

static onc_chore_t reaper = {.run = reap};

bool onc_reaper_start(void)
{
    if (!running) {
        background_listen_to(&onc_segment_own()->segment->wake_background);
        running = onc_chore_wake(&reaper);
    }
    return running;
}

void reaper_stop(void)
{
    running = false;
    onc_chore_cancel(&reaper);
    if (job != NULL) {
        onc_job_finish(job);
        job = NULL;
    }
}
