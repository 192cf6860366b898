/* The calls that complete accesses. Ours end first, and then Open MPI's window synchronises. */
#ifndef ONC_ONESIDED_EPOCHS_H
#define ONC_ONESIDED_EPOCHS_H

#include "compat/osc.h"

void epochs_install(ompi_osc_base_module_t *module);

/*
 * Waits for the application's earlier work on the GPU that has this memory, while MPI progresses.
 * Returns an MPI error code, as when that work has failed.
 */
int await_application(const void *device_memory);

#endif
