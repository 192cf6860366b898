/* How long Open MPI's objects last. docs/compat.md lists what this touches. */
#ifndef ONC_COMPAT_LIFETIME_H
#define ONC_COMPAT_LIFETIME_H

#include "compat/version.h"

#include "ompi/communicator/communicator.h"
#include "ompi/request/request.h"

/* Has MPI_Finalize, or the last MPI_Session_finalize, call `function` while messages still work. */
void compat_at_finalize(void (*function)(void));

/* Whether no rank takes its plug-ins down before all have reached MPI_Finalize. */
bool compat_ranks_finalize_together(void);

/* Call it before a request lets go of its communicator. */
void compat_keep_communicator_of_failed(const ompi_request_t *request);

#endif
