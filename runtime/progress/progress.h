/* The one callback that Open MPI's progress loop makes to all plug-ins. */
#ifndef ONC_RUNTIME_PROGRESS_PROGRESS_H
#define ONC_RUNTIME_PROGRESS_PROGRESS_H

#include "runtime/util/export.h"

#include <stdatomic.h>

/* A part that MPI calls advance. Define it statically, and give only `poll`. */
typedef struct onc_poller {
    /* Never blocks. It may run on several threads at once, and within itself. */
    int (*poll)(void);  /* returns how many requests it has completed */
    atomic_int pending; /* it is polled only while this is above 0 */
    atomic_bool listed;
    struct onc_poller *next;
} onc_poller_t;

ONC_EXPORT void onc_poller_list(onc_poller_t *poller);

/* Counts one more piece of work. Until the first, Open MPI has no callback of ours. */
static inline void onc_poller_hold(onc_poller_t *poller)
{
    if (!poller->listed) {
        onc_poller_list(poller);
    }
    poller->pending++;
}

static inline void onc_poller_release(onc_poller_t *poller)
{
    poller->pending--;
}

void progress_stop(void);

#endif
