/* btl/smcuda runs only if the accelerator gives it a stream, so refusing one keeps it off. */
#include "compat/frameworks.h"
#include "compat/transports.h"

#include "opal/mca/btl/base/base.h"

/* From release 6 it would need the accelerator's IPC entries; see accelerator.c. */
static bool is_only_way_within_node(void)
{
    return OMPI_MAJOR_VERSION == 5 && compat_open_component(&opal_btl_base_framework, "sm") == NULL;
}

bool compat_smcuda_must_stay_off(void)
{
    /* Open MPI closes a transport that fails to start, so one that is open runs or is starting. */
    if (compat_open_component(&opal_btl_base_framework, "smcuda") == NULL ||
        compat_running_btl("smcuda") != NULL) {
        return false;
    }
    /* Its caches of CUDA IPC handles assume one context that lasts, so it goes through the host. */
    int *uses_ipc = NULL;
    int index = mca_base_var_find("opal", "btl", "smcuda", "use_cuda_ipc");
    if (mca_base_var_get_value(index, (void *)&uses_ipc, NULL, NULL) == OPAL_SUCCESS &&
        uses_ipc != NULL) {
        *uses_ipc = 0;
    }
    return !is_only_way_within_node();
}
