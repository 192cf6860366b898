/*
 * Accesses that the target carries out itself, because the origin cannot map its memory. They go in
 * batches, and the batches of one origin are served in order.
 */
#ifndef ONC_ONESIDED_REMOTE_H
#define ONC_ONESIDED_REMOTE_H

#include "onesided/window.h"

/* `target` is its block in the target's own process. After an error it is still the caller's. */
int remote_start(window_t *window, access_t *access, block_t target);

/*
 * Sends what it can, and returns how many accesses have been answered. The thread that has entered
 * the window may call this wherever it makes MPI progress.
 */
int remote_poll(window_t *window);

/* Whether that rank has yet to answer one. */
bool remote_is_pending(const window_t *window, int rank);

/*
 * Returns when that rank, or ALL_RANKS, has answered them all. If `locally`, it waits for the
 * target only where something is fetched, and otherwise until the origin's buffers have been read.
 */
void remote_await(window_t *window, int rank, bool locally);

#endif
