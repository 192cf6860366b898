/* Accesses that have been given to the transfer engine. */
#ifndef ONC_ONESIDED_COPIES_H
#define ONC_ONESIDED_COPIES_H

#include "onesided/together.h"
#include "onesided/window.h"

/* REASON_NONE if kernels can do an access whose buffers are in one allocation each, on its GPU. */
rma_reason_t copies_obstacle(access_t *access);

/* Starts such an access. */
void copies_start(window_t *window, access_t *access);

/* Starts a Put or a Get of which one side is contiguous host memory. `access->gpu` has the other.
 */
void copies_start_with_host(window_t *window, access_t *access, onc_end_t own, onc_end_t target);

/* Takes an access that is in no list, and ends it once what it fetched is in its result buffer. */
void copies_deliver(window_t *window, access_t *access, onc_end_t fetched, together_t *uploads);

/* The same from that address in scratch. */
void copies_deliver_from_scratch(window_t *window, access_t *access, uint64_t address);

/* Ends those that have finished, and returns how many. */
int copies_poll(window_t *window);

/* Returns when all have ended. */
void copies_drain(window_t *window);

/* Returns when no atomic update is among them. */
void copies_end_updates(window_t *window);

#endif
