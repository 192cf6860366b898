/*
 * The target's side of remote.h: it receives batches, and sends their replies. It works while the
 * rank is in any MPI call, and costs nothing while no origin asks.
 */
#ifndef ONC_ONESIDED_SERVER_H
#define ONC_ONESIDED_SERVER_H

#include "onesided/window.h"

void server_start(window_t *window);

/* Returns how many batches it has served. */
int server_poll(window_t *window);

/* Once no origin has anything under way. */
void server_stop(window_t *window);

#endif
