/* The calls that we put in front of Open MPI's window, by the file that has them. */
#ifndef ONC_ONESIDED_CALLS_H
#define ONC_ONESIDED_CALLS_H

#include "compat/osc.h"
#include "onesided/window.h"

/* entries.c */
void entries_install(ompi_osc_base_module_t *module);

/* dispatch.c */

/* `request` is NULL for the forms that have none. */
int dispatch(ompi_win_t *win, const rma_call_t *call, ompi_request_t **request);

/* epochs.c */
void epochs_install(ompi_osc_base_module_t *module);

/*
 * Waits for the application's earlier work on the GPU that has this memory, while MPI progresses.
 * Returns an MPI error code, as when that work has failed.
 */
int await_application(const void *device_memory);

#endif
