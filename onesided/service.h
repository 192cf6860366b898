/* Carries out one batch at its target. Its Puts and Gets go together, and its updates in order. */
#ifndef ONC_ONESIDED_SERVICE_H
#define ONC_ONESIDED_SERVICE_H

#include "onesided/wire.h"

typedef struct service service_t;

/* It uses the batch, and fills the reply, until service_end. NULL if out of memory. */
service_t *service_begin(const window_t *window, int origin, wire_batch_t *batch, char *reply);

/* True once all its accesses have ended. */
bool service_advance(const window_t *window, service_t *service);

void service_end(service_t *service);

#endif
