/* Finds the one-sided component below ours. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_OSC_H
#define ONC_COMPAT_OSC_H

#include "compat/counts.h"

#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"

/* The one that Open MPI would choose for host memory if `ours` were not there, or NULL. */
const ompi_osc_base_component_t *compat_osc_lower(const ompi_osc_base_component_t *ours,
                                                  ompi_win_t *win, ompi_communicator_t *comm,
                                                  int flavor);

/* Whether this device memory is left to it for a window. */
bool compat_osc_takes(const ompi_osc_base_component_t *lower, ompi_win_t *win,
                      ompi_communicator_t *comm, void *base, size_t bytes);

/*
 * Whether it maps each rank's part of a window into all. It gives the addresses only for the
 * flavour MPI_WIN_FLAVOR_SHARED, which it otherwise treats just like MPI_WIN_FLAVOR_ALLOCATE.
 */
bool compat_osc_shares_memory(const ompi_osc_base_component_t *lower);

/* Whether it takes device memory as the origin of a Put or a Get. None does for an atomic call. */
bool compat_osc_takes_origins(const ompi_osc_base_component_t *lower);

/* Whether an empty put may go to any address of a dynamic window. osc/ucx hangs on its look-up. */
bool compat_osc_ignores_empty_puts(const ompi_osc_base_component_t *lower);

/*
 * Whether the component can refuse an atomic call on device memory that is attached to a dynamic
 * window, and stay locked. osc/ucx takes its accumulate lock before it looks for the address.
 */
bool compat_osc_stays_locked_on_refusal(const ompi_osc_base_component_t *lower,
                                        const ompi_communicator_t *comm);

/* osc/ucx gives MPI's error code, and the others Open MPI's own. */
static inline bool compat_osc_is_out_of_range(int error)
{
    return error == OMPI_ERR_RMA_RANGE || error == MPI_ERR_RMA_RANGE;
}

/*
 * osc/ucx waits for a lock without calling opal_progress, so a rank could not serve the rank that
 * holds the lock. From the first call to the second, it does call it.
 */
void compat_osc_progress_while_waiting(const ompi_osc_base_component_t *lower);
void compat_osc_restore(void);

/* osc/monitoring counts nothing unless the component next below it is one of Open MPI's. */
bool compat_osc_is_monitored(void);

#endif
