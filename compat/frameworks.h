/* Finds components and transports in the lists that Open MPI's frameworks keep. */
#ifndef ONC_COMPAT_FRAMEWORKS_H
#define ONC_COMPAT_FRAMEWORKS_H

#include "opal_config.h"

#include "opal/mca/base/mca_base_framework.h"
#include "opal/mca/btl/btl.h"

/* NULL unless the framework has the component open. */
const mca_base_component_t *compat_open_component(mca_base_framework_t *framework,
                                                  const char *name);

/* NULL unless the transport has started. */
mca_btl_base_module_t *compat_running_btl(const char *name);

#endif
