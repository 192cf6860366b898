/* What Open MPI's fault tolerance knows. Open MPI 4.1 has none, and 5.0 may be built without. */
#ifndef ONC_COMPAT_ULFM_H
#define ONC_COMPAT_ULFM_H

#include "compat/version.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/params.h"

#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI

static inline bool compat_ulfm_is_on(void)
{
    return ompi_ftmpi_enabled;
}

/* The error that every collective on the communicator must now end with, or MPI_SUCCESS. */
static inline int compat_ulfm_error(ompi_communicator_t *comm)
{
    if (ompi_comm_is_revoked(comm)) {
        return MPI_ERR_REVOKED;
    }
    return ompi_comm_coll_revoked(comm) ? MPI_ERR_PROC_FAILED : MPI_SUCCESS;
}

static inline bool compat_ulfm_is_dead(ompi_communicator_t *comm, int rank)
{
    return ompi_ftmpi_enabled && !ompi_comm_is_proc_active(comm, rank, false);
}

#else

static inline bool compat_ulfm_is_on(void)
{
    return false;
}

static inline int compat_ulfm_error(ompi_communicator_t *comm)
{
    (void)comm;
    return MPI_SUCCESS;
}

static inline bool compat_ulfm_is_dead(ompi_communicator_t *comm, int rank)
{
    (void)comm, (void)rank;
    return false;
}

#endif

#endif
