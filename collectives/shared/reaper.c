#include "collectives/shared/reaper.h"

#include "collectives/core/clock.h"
#include "collectives/core/thread.h"
#include "collectives/shared/exports.h"
#include "collectives/shared/mappings.h"

static const uint64_t period = 200 * MILLISECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static atomic_bool running;

static void *reap(void *wake)
{
    while (running) {
        uint64_t then = clock_now() + period;
        struct timespec deadline = {(time_t)(then / SECOND), (long)(then % SECOND)};
        sem_clockwait(wake, CLOCK_MONOTONIC, &deadline);
        exports_sweep();
        mappings_reap();
    }
    return NULL;
}

bool reaper_start(void)
{
    pthread_mutex_lock(&lock);
    if (!running) {
        running = true;
        running = thread_start(&thread, reap, &segment_own()->segment->wake_reaper);
    }
    pthread_mutex_unlock(&lock);
    return running;
}

void reaper_stop(void)
{
    if (atomic_exchange(&running, false)) {
        sem_post(&segment_own()->segment->wake_reaper);
        pthread_join(thread, NULL);
    }
}
