/*
 * Work in a stream, and above all in a graph, runs while the program makes no MPI call. So a chore
 * on the background thread ends the waits, of all stream communicators, that cannot end by
 * themselves.
 */
#ifndef ONC_ORDERED_WATCHDOG_H
#define ONC_ORDERED_WATCHDOG_H

#include "collectives/ordered/state.h"

/* False if the thread cannot start. After that, adding a communicator cannot fail. */
bool watchdog_start(void);
void watchdog_add(stream_comm_t *self);

/* Once this returns, the chore no longer looks at the communicator. */
void watchdog_remove(stream_comm_t *self);

/* Says so once, and ends the process if errors are fatal. Otherwise later calls return an error. */
void watchdog_fail(stream_comm_t *self, const char *cause);

#endif
