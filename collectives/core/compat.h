/* All that differs between Open MPI 4.1 and 5.0. */
#ifndef ONC_CORE_COMPAT_H
#define ONC_CORE_COMPAT_H

#include "ompi_config.h"

#include "mpi.h"

#if OMPI_MAJOR_VERSION >= 5

#define COMPAT_HAS_SHORT_FLOAT 1
#define COMPAT_COLL_COMPONENT mca_coll_base_component_2_4_0_t
#define COMPAT_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define COMPAT_PMIX_HEADER "opal/mca/pmix/pmix-internal.h"
#define COMPAT_REMOVE_AT_JOB_END(path) opal_pmix_register_cleanup(path, false, false, false)

#else

#define COMPAT_HAS_SHORT_FLOAT 0
#define COMPAT_COLL_COMPONENT mca_coll_base_component_2_0_0_t
#define COMPAT_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define COMPAT_PMIX_HEADER "opal/mca/pmix/pmix.h"
#define COMPAT_REMOVE_AT_JOB_END(path)                                                             \
    (void)(opal_pmix.register_cleanup != NULL &&                                                   \
           opal_pmix.register_cleanup(path, false, false, false))

#endif

#endif
