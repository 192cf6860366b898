#include "runtime/progress/background.h"

#include "runtime/cuda/job.h"
#include "runtime/util/clock.h"
#include "runtime/util/lock.h"

#include <sched.h>
#include <sys/param.h>

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_BACKGROUND);
static onc_chore_t *_Atomic chores; /* grows at the front only, so the thread needs no lock */
static onc_chore_t *_Atomic busy_with;
static onc_job_t *thread;
static atomic_bool running;
static sem_t own_bell;
static sem_t *_Atomic bell;

static void run_chore(onc_chore_t *chore)
{
    busy_with = chore;
    chore->parked = false;
    chore->woken = false;
    uint64_t pause = chore->enabled ? chore->run() : ONC_UNTIL_WOKEN;
    busy_with = NULL;
    /* A thread that wakes it meanwhile either sees `parked` and rings, or is seen here. */
    chore->parked = pause == ONC_UNTIL_WOKEN;
    if (pause == ONC_UNTIL_WOKEN) {
        chore->due = chore->woken ? 0 : ONC_UNTIL_WOKEN;
    } else {
        chore->due = clock_now() + pause;
    }
}

static void serve(void *unused)
{
    (void)unused;
    for (bool rung = true; running;) {
        uint64_t now = clock_now();
        uint64_t due = ONC_UNTIL_WOKEN;
        for (onc_chore_t *chore = chores; chore != NULL; chore = chore->next) {
            if (rung || chore->due <= now) {
                run_chore(chore);
            }
            due = MIN(due, chore->due);
        }
        struct timespec deadline = {(time_t)(due / SECOND), (long)(due % SECOND)};
        rung = (due == ONC_UNTIL_WOKEN ? sem_wait(bell)
                                       : sem_clockwait(bell, CLOCK_MONOTONIC, &deadline)) == 0;
    }
}

static void enable(onc_chore_t *chore)
{
    ONC_LOCKED(&lock);
    const onc_chore_t *listed = chores;
    while (listed != NULL && listed != chore) {
        listed = listed->next;
    }
    if (listed == NULL) {
        chore->next = chores;
        chores = chore;
    }
    if (bell == NULL) {
        sem_init(&own_bell, 0, 0);
        bell = &own_bell;
    }
    if (!running) {
        running = true;
        running = (thread = onc_job_start(serve, NULL, NULL)) != NULL;
    }
    chore->enabled = running;
    sem_post(bell);
}

bool onc_chore_wake(onc_chore_t *chore)
{
    if (!chore->enabled) {
        enable(chore);
    } else if (!chore->woken && !atomic_exchange(&chore->woken, true) && chore->parked) {
        sem_post(bell);
    }
    return chore->enabled;
}

void onc_chore_cancel(onc_chore_t *chore)
{
    chore->enabled = false;
    while (busy_with == chore) {
        sched_yield();
    }
}

void background_listen_to(sem_t *semaphore)
{
    ONC_LOCKED(&lock);
    sem_t *before = atomic_exchange(&bell, semaphore);
    if (before != NULL) {
        sem_post(before);
    }
}

void background_stop(void)
{
    if (atomic_exchange(&running, false)) {
        sem_post(bell);
        onc_job_finish(thread);
    }
    for (onc_chore_t *chore = atomic_exchange(&chores, NULL); chore != NULL; chore = chore->next) {
        chore->enabled = false;
    }
    bell = NULL;
}
