/* The start and end of the runtime's shared memory, mappings, layouts and pools. */
#ifndef ONC_RUNTIME_RUNTIME_H
#define ONC_RUNTIME_RUNTIME_H

#include "runtime/util/export.h"
#include "runtime/util/limits.h"

#include <stdbool.h>

/* While a thread makes a window, its blocking collectives are on host memory on every rank. */
ONC_EXPORT void onc_set_making_window(bool making);
ONC_EXPORT bool onc_is_making_window(void);

/*
 * Each plug-in that uses the runtime calls both, while Open MPI opens and closes its components.
 * The last stop frees everything. coll/nccl has parameters for the limits; the others give NULL.
 */
ONC_EXPORT void onc_runtime_start(const onc_limits_t *limits);
ONC_EXPORT void onc_runtime_stop(void);

#endif
