/*
 * Work in a stream, and above all in a graph, runs while the program makes no MPI call. So a thread
 * for each stream communicator ends waits that cannot end by themselves.
 */
#ifndef ONC_ORDERED_WATCHDOG_H
#define ONC_ORDERED_WATCHDOG_H

#include "collectives/ordered/state.h"

bool watchdog_start(stream_comm_t *self);
void watchdog_stop(stream_comm_t *self);

/* Says so once, and ends the process if errors are fatal. Otherwise later calls return an error. */
void watchdog_fail(stream_comm_t *self, const char *cause);

#endif
