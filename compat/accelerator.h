/* What Open MPI 6 adds to the accelerator's interface. */
#ifndef ONC_COMPAT_ACCELERATOR_H
#define ONC_COMPAT_ACCELERATOR_H

#include "compat/version.h"

#include "opal/mca/accelerator/accelerator.h"

#if OMPI_MAJOR_VERSION >= 6
#define COMPAT_MORE_EVENT_PARAMETERS , __attribute__((unused)) bool for_ipc
#else
#define COMPAT_MORE_EVENT_PARAMETERS
#endif

/*
 * Returns the module with those entries, made from the ones of release 5. `wait_for_default_stream`
 * takes a device id, and returns an OPAL status.
 */
opal_accelerator_base_module_t *compat_accelerator(opal_accelerator_base_module_t *given,
                                                   int (*wait_for_default_stream)(int device));

#endif
