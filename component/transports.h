/* Keeps Open MPI's transports within a node safe for device buffers. */
#ifndef ONC_COMPONENT_TRANSPORTS_H
#define ONC_COMPONENT_TRANSPORTS_H

#include "opal_config.h"

#include "opal/mca/base/mca_base_framework.h"
#include "opal/mca/btl/btl.h"

#include <stdbool.h>

/* NULL unless the framework has the component open. */
const mca_base_component_t *onc_open_component(mca_base_framework_t *framework, const char *name);

/* NULL unless the transport has started. */
mca_btl_base_module_t *onc_running_transport(const char *name);

/* Whether btl/smcuda is starting and must stay off. All ranks of a node get the same answer. */
bool onc_smcuda_must_stay_off(void);

/* Gives btl/smcuda's registration caches the right context, and keeps them off dead ones. */
void onc_guard_ipc_caches(void);

/* Stops btl/self and btl/sm from writing to a device buffer with the CPU. */
void onc_guard_single_copy(void);

#endif
