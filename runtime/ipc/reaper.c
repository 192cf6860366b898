/*
 * Unmapping is safe only while the context is idle, and stays so only while the application
 * launches nothing. So the reaper asks for a window, in which an MPI call waits for it. It does
 * without one only if no call comes, and the application is then unlikely to launch at that very
 * moment.
 */
#include "runtime/ipc/reaper.h"

#include "runtime/cuda/idle.h"
#include "runtime/cuda/thread.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/mappings.h"
#include "runtime/util/clock.h"

#include <sched.h>
#include <unistd.h>

static const uint64_t period = 200 * MILLISECOND;
/* With `period` on top, this keeps the promise that freed memory returns within a second. */
static const uint64_t full_sweep_period = 500 * MILLISECOND;

/* How long the reaper waits for a call, and a call for a context that is busy. */
static const uint64_t window_patience = 10 * MILLISECOND;
static const uint64_t longest_window = SECOND;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_REAPER);
static pthread_t thread;
static atomic_bool running;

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
        if ((waited > window_patience && move_window(own, WINDOW_GRANTED, WINDOW_MISSED)) ||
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
    for (uint64_t end = clock_now() + window_patience;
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

/* Owners wait for their freed memory, and must learn when that is in vain. */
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

static void *reap(void *segment)
{
    segment_t *own = segment;
    uint64_t next_full_sweep = 0;
    while (running) {
        uint64_t then = clock_now() + period;
        struct timespec deadline = {(time_t)(then / SECOND), (long)(then % SECOND)};
        sem_clockwait(&own->wake_reaper, CLOCK_MONOTONIC, &deadline);
        onc_exports_sweep();
        if (clock_now() >= next_full_sweep) {
            onc_exports_sweep_all();
            next_full_sweep = clock_now() + full_sweep_period;
        }
        if (onc_mappings_reap(await_idle)) {
            own->reaper_busy_since = 0;
        }
        own->reaper_window = WINDOW_CLOSED;
    }
    return NULL;
}

bool onc_reaper_start(void)
{
    onc_lock(&lock);
    if (!running) {
        running = true;
        running = onc_thread_start(&thread, reap, onc_segment_own()->segment);
    }
    onc_unlock(&lock);
    return running;
}

void reaper_stop(void)
{
    if (atomic_exchange(&running, false)) {
        sem_post(&onc_segment_own()->segment->wake_reaper);
        pthread_join(thread, NULL);
    }
}
