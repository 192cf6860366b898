/* What has happened in this process so far, as far as a report wants to know. */
#ifndef ONC_RUNTIME_UTIL_HISTORY_H
#define ONC_RUNTIME_UTIL_HISTORY_H

#include "runtime/util/export.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    /* Counts the steps that later calls need not repeat, such as loading kernels or wiring up. */
    atomic_uint set_ups;
    atomic_bool has_allocated;         /* the application has asked CUDA for device memory */
    atomic_bool has_met_device_buffer; /* MPI has been given an address in device memory */
} onc_history_t;

ONC_EXPORT extern onc_history_t onc_history;

/* Writes only the first time, so that threads on a hot path do not fight over the cache line. */
static inline void onc_history_note(atomic_bool *fact)
{
    if (!atomic_load_explicit(fact, memory_order_relaxed))
        atomic_store_explicit(fact, true, memory_order_relaxed);
}

#endif
