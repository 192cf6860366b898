/* Accesses to mapped memory by kernels. Those that are ready together share launches. */
#ifndef ONC_ONESIDED_BATCH_H
#define ONC_ONESIDED_BATCH_H

#include "onesided/window.h"

/* REASON_NONE if kernels can do an access whose buffers are in one allocation each, on its GPU. */
reason_t batch_obstacle(const access_t *access);

void batch_add(window_t *window, access_t *access);

/* Takes a step, and returns how many accesses have ended. */
int batch_advance(window_t *window);

/* Returns when all have ended. */
void batch_drain(window_t *window);

#endif
