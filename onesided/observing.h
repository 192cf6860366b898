/* Counters, reports, traces and strict mode for one-sided calls that touch device memory. */
#ifndef ONC_ONESIDED_OBSERVING_H
#define ONC_ONESIDED_OBSERVING_H

#include "onesided/access.h"

void observe_register(const void *component);
void observe_stop(void);

void observe_begin(access_t *access, const struct ompi_win_t *win);
void observe_end(const access_t *access, int error);

/* Notes why the access goes through the host. False if strict mode forbids that. */
bool observe_staging(access_t *access, rma_reason_t reason);

#endif
