/* The names and features that differ between Open MPI 4.1, 5.0 and 6.0. */
#ifndef ONC_COMPAT_VERSION_H
#define ONC_COMPAT_VERSION_H

#include "ompi_config.h"

#include "mpi.h"

#if OMPI_MAJOR_VERSION * 100 + OMPI_MINOR_VERSION != 401 &&                                        \
    !((OMPI_MAJOR_VERSION == 5 || OMPI_MAJOR_VERSION == 6) && OMPI_MINOR_VERSION == 0)
#error "The patches of docs/compat.md have not been checked against this release of Open MPI."
#endif

#if OMPI_MAJOR_VERSION >= 6
#define COMPAT_COLL_COMPONENT mca_coll_base_component_3_0_0_t
#define COMPAT_COLL_VERSION MCA_COLL_BASE_VERSION_3_0_0
#define COMPAT_OSC_VERSION OMPI_OSC_BASE_VERSION_4_0_0
#elif OMPI_MAJOR_VERSION == 5
#define COMPAT_COLL_COMPONENT mca_coll_base_component_2_4_0_t
#define COMPAT_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define COMPAT_OSC_VERSION OMPI_OSC_BASE_VERSION_3_0_0
#else
#define COMPAT_COLL_COMPONENT mca_coll_base_component_2_0_0_t
#define COMPAT_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#endif

/* See collectives/routes/staged/short_axes.c. A fix for 5.0 after 5.0.11 is under way. */
#define COMPAT_LIBNBC_CROSSES_BLOCKS                                                               \
    (OMPI_MAJOR_VERSION == 4 || (OMPI_MAJOR_VERSION == 5 && OMPI_RELEASE_VERSION <= 11))

#if OMPI_MAJOR_VERSION >= 5

#define COMPAT_HAS_ACCELERATOR 1
#define COMPAT_HAS_SHORT_FLOAT 1
#define COMPAT_PMIX_HEADER "opal/mca/pmix/pmix-internal.h"
#define COMPAT_REMOVE_AT_JOB_END(path) opal_pmix_register_cleanup(path, false, false, false)

#else

#define COMPAT_HAS_ACCELERATOR 0
#define COMPAT_HAS_SHORT_FLOAT 0
#define COMPAT_PMIX_HEADER "opal/mca/pmix/pmix.h"
#define COMPAT_REMOVE_AT_JOB_END(path)                                                             \
    (void)(opal_pmix.register_cleanup != NULL &&                                                   \
           opal_pmix.register_cleanup(path, false, false, false))

#endif

#endif
