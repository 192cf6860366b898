/*
 * The thread shares the rank's cores, so it sleeps between looks and never spins. Waking it would
 * slow a small request down, so it keeps looking for as long as requests keep
 * coming.
 */
#include "collectives/engine/background.h"

#include "collectives/agree/call_queue.h"
#include "collectives/call/settings.h"
#include "runtime/cuda/idle.h"
#include "runtime/cuda/thread.h"
#include "runtime/util/clock.h"

#include <semaphore.h>
#include <sys/param.h>
#include <unistd.h>

static const uint64_t shortest_sleep = 20 * MICROSECOND;
static const uint64_t longest_sleep = MILLISECOND;
static const uint64_t time_to_park = 100 * MILLISECOND;

static pthread_t thread;
static background_news_t (*run_pass)(void);
static sem_t bell;
static atomic_bool asked_for, running, parked, woken;

static void park(void)
{
    parked = true;
    /* A request that began meanwhile has either seen `parked` or is seen here. */
    if (run_pass() == BACKGROUND_NO_REQUESTS) {
        sem_wait(&bell);
    }
    parked = false;
}

static void *look_after_requests(void *unused)
{
    onc_idle_never_test();
    for (uint64_t pause = shortest_sleep, quiet = 0; running;) {
        usleep((useconds_t)(pause / MICROSECOND));
        background_news_t news = run_pass();
        bool wanted = atomic_exchange(&woken, false) || news != BACKGROUND_NO_REQUESTS;
        quiet = wanted ? 0 : quiet + pause;
        pause = news == BACKGROUND_MOVED ? shortest_sleep : MIN(2 * pause, longest_sleep);
        if (quiet >= time_to_park) {
            park();
            pause = shortest_sleep;
            quiet = 0;
        }
    }
    return unused;
}

/* With nothing mapped between calls, each must wait for the GPU in order to unmap. */
static bool is_allowed(void)
{
    return settings.progress_thread && settings.mapped_limit > 0;
}

void background_wake(background_news_t (*pass)(void))
{
    if (!asked_for && is_allowed() && !atomic_exchange(&asked_for, true)) {
        run_pass = pass;
        sem_init(&bell, 0, 0);
        call_queues_expect_thread();
        running = true;
        running = onc_thread_start(&thread, look_after_requests, NULL);
    }
    atomic_store_explicit(&woken, true, memory_order_relaxed);
    if (parked && atomic_exchange(&parked, false)) {
        sem_post(&bell);
    }
}

void background_stop(void)
{
    if (atomic_exchange(&running, false)) {
        sem_post(&bell);
        pthread_join(thread, NULL);
    }
    asked_for = false;
}
