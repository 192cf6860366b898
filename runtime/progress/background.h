/*
 * The one thread that works for all plug-ins while the program makes no MPI calls. It starts with
 * its first chore, and sleeps without a time limit while none is due.
 */
#ifndef ONC_RUNTIME_PROGRESS_BACKGROUND_H
#define ONC_RUNTIME_PROGRESS_BACKGROUND_H

#include "runtime/util/export.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define ONC_UNTIL_WOKEN UINT64_MAX

/* Define it statically, and give only `run`. */
typedef struct onc_chore {
    /*
     * Returns the nanoseconds until it wants to run again, or ONC_UNTIL_WOKEN. It may run sooner.
     * It never calls Open MPI, and leaves any call that may block to a job; see job.h.
     */
    uint64_t (*run)(void);
    atomic_bool enabled, woken, parked;
    uint64_t due;
    struct onc_chore *next;
} onc_chore_t;

/*
 * Makes sure that the chore runs again: at once if it was waiting to be woken, and otherwise when
 * it is due, which costs no system call. False if the thread cannot start.
 */
ONC_EXPORT bool onc_chore_wake(onc_chore_t *chore);

/* Once this returns, the chore is not running, and will not until it is woken again. */
ONC_EXPORT void onc_chore_cancel(onc_chore_t *chore);

/* From now on the thread sleeps on this semaphore. Whoever posts it has all chores run. */
void background_listen_to(sem_t *semaphore);

void background_stop(void);

#endif
