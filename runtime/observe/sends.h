/* Counters, reports, traces and strict mode for the application's sends from device memory. */
#ifndef ONC_RUNTIME_OBSERVE_SENDS_H
#define ONC_RUNTIME_OBSERVE_SENDS_H

#include "runtime/observe/observation.h"
#include "runtime/observe/send_reasons.h"
#include "runtime/util/export.h"

#include <stdbool.h>

ONC_EXPORT void onc_sends_register(const void *component);
ONC_EXPORT void onc_sends_stop(void);

/* The observation starts out zeroed. */
ONC_EXPORT void onc_send_begin(observation_t *observation, const char *communicator,
                               bool persistent, size_t bytes);

/* In strict mode, gives the MPI error for a send that went through the host and is not `exempt`. */
ONC_EXPORT int onc_send_end(const observation_t *observation, bool exempt, send_reason_t reason);

#endif
