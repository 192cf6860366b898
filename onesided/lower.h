/* Accesses to host memory, which Open MPI's own window carries out. */
#ifndef ONC_ONESIDED_LOWER_H
#define ONC_ONESIDED_LOWER_H

#include "onesided/window.h"

int lower_call(const window_t *window, ompi_win_t *win, const rma_call_t *call,
               ompi_request_t **request);

/* MPI_ERR_RMA_SYNC unless an epoch is open to that rank. It also takes a lock that was put off. */
int lower_check_epoch(const window_t *window, ompi_win_t *win, int rank);

/* True if Open MPI lacks the target of an atomic call, and would not recover from refusing it. */
bool lower_must_be_spared(const window_t *window, ompi_win_t *win, const rma_call_t *call);

/*
 * For an origin with buffers on `access->gpu`. Open MPI gets bounce buffers in their place, unless
 * the engine can reach the target. After an error the access is still the caller's.
 */
int lower_start(window_t *window, ompi_win_t *win, access_t *access);

/* Delivers those whose requests have completed, in order for each target, and returns how many. */
int lower_poll(window_t *window);

/* Has Open MPI complete them, if a passive epoch is open. */
void lower_flush_bounced(const window_t *window, ompi_win_t *win);

/* Delivers those to a rank, or to ALL_RANKS, once Open MPI has completed them locally. */
void lower_end_bounced(window_t *window, int rank);

#endif
