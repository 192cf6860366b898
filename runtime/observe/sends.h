/* Counters, reports, traces and strict mode for the application's sends from device memory. */
#ifndef ONC_RUNTIME_OBSERVE_SENDS_H
#define ONC_RUNTIME_OBSERVE_SENDS_H

#include "runtime/observe/observation.h"
#include "runtime/observe/send_reasons.h"
#include "runtime/util/export.h"

#include "ompi_config.h"

#include "ompi/mca/pml/base/pml_base_request.h"

ONC_EXPORT void onc_sends_register(const void *component);
ONC_EXPORT void onc_sends_stop(void);

/* The observation starts out zeroed. */
ONC_EXPORT void onc_send_begin(observation_t *observation, const mca_pml_base_request_t *request,
                               size_t bytes);

/*
 * Call it before the send completes. In strict mode, a send that went through the host gets an
 * error in its request, unless it is `small`.
 */
ONC_EXPORT void onc_send_end(const observation_t *observation, mca_pml_base_request_t *request,
                             bool small, send_reason_t reason);

#endif
