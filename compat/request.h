/*
 * Requests that one thread completes and another looks at. Open MPI's own test and completion order
 * no other memory access, so the status and the data could otherwise be seen late.
 */
#ifndef ONC_COMPAT_REQUEST_H
#define ONC_COMPAT_REQUEST_H

#include "compat/version.h"

#include "ompi/request/request.h"
#include "opal/runtime/opal_progress.h"

static inline bool compat_request_is_complete(const ompi_request_t *request)
{
    return __atomic_load_n(&request->req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
}

/* Adding nothing leaves a waiting thread's entry in place, and releases all earlier writes. */
static inline void compat_request_complete(ompi_request_t *request)
{
    if (opal_using_threads()) {
        __atomic_fetch_add((intptr_t *)&request->req_complete, 0, __ATOMIC_RELEASE);
    }
    ompi_request_complete(request, true);
}

/* Runs Open MPI's progress loop once. True if something happened, which 4.1 does not tell. */
static inline bool compat_progress(void)
{
#if OMPI_MAJOR_VERSION >= 5
    return opal_progress() > 0;
#else
    opal_progress();
    return false;
#endif
}

#endif
