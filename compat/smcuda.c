/* btl/smcuda runs only if the accelerator gives it a stream, so refusing one keeps it off. */
#include "compat/frameworks.h"
#include "compat/transports.h"

#include "opal/mca/btl/base/base.h"

enum {
    SMCUDA_QUEUES = 4
};

/* Senders that share a queue slow each other. All ranks of the node make this same change. */
static void give_smcuda_more_queues(void)
{
    int *queues = NULL;
    mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
    int index = mca_base_var_find("opal", "btl", "smcuda", "num_fifos");
    if (mca_base_var_get_value(index, (void *)&queues, &source, NULL) == OPAL_SUCCESS &&
        queues != NULL && source == MCA_BASE_VAR_SOURCE_DEFAULT) {
        *queues = SMCUDA_QUEUES;
    }
}

bool compat_transports_have_started(void)
{
    /* Open MPI closes a transport that fails to start, so one that is open runs or is starting. */
    return compat_open_component(&opal_btl_base_framework, "smcuda") == NULL ||
           compat_running_btl("smcuda") != NULL;
}

bool compat_smcuda_must_stay_off(bool (*wanted)(void))
{
    if (compat_transports_have_started()) {
        return false;
    }
    if (!COMPAT_ALLOWS_SMCUDA || !wanted()) {
        return true;
    }
    give_smcuda_more_queues();
    return false;
}
