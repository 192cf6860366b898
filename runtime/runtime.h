/* The start and end of the runtime's shared memory, mappings, layouts and pools. */
#ifndef ONC_RUNTIME_RUNTIME_H
#define ONC_RUNTIME_RUNTIME_H

#include "runtime/util/export.h"
#include "runtime/util/limits.h"

#include <stdbool.h>

/* Set while a message between device buffers within the node needs no copy on the host. */
ONC_EXPORT extern bool onc_pml_keeps_data_on_gpu;

/* Set while coll/nccl stands before a PML that moves contiguous device memory itself. */
ONC_EXPORT extern bool onc_pml_takes_device_memory;

/* Set while this thread makes a window. Its blocking collectives are then Open MPI's or ours. */
ONC_EXPORT extern _Thread_local bool onc_is_making_window;

/* Set while coll/nccl stages messages before the PML sees them. */
ONC_EXPORT extern bool onc_messages_are_staged;

/* Set by the accelerator, which gets no call when a PML other than ob1 starts. */
ONC_EXPORT extern void (*onc_start_packing)(void);

/*
 * Each plug-in that uses the runtime calls both, while Open MPI opens and closes its components.
 * The last stop frees everything. coll/nccl has parameters for the limits; the others give NULL.
 */
ONC_EXPORT void onc_runtime_start(const onc_limits_t *limits);
ONC_EXPORT void onc_runtime_stop(void);

#endif
