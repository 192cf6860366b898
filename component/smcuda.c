/* Decides whether btl/smcuda runs. It switches itself on if it can create a stream, and the job
 * hangs if the ranks of a node differ in that. */
#include "component/entries.h"
#include "component/transports.h"

#include "opal/mca/base/base.h"
#include "opal/mca/btl/base/base.h"

#include <string.h>

enum {
    SMCUDA_QUEUES = 4
};

const mca_base_component_t *onc_open_component(mca_base_framework_t *framework, const char *name)
{
    if (!mca_base_framework_is_open(framework)) {
        return NULL;
    }
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &framework->framework_components, mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, name) == 0) {
            return item->cli_component;
        }
    }
    return NULL;
}

mca_btl_base_module_t *onc_running_transport(const char *name)
{
    const mca_base_component_t *component = onc_open_component(&opal_btl_base_framework, name);
    if (component == NULL) {
        return NULL;
    }
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        if (&item->btl_component->btl_version == component) {
            return item->btl_module;
        }
    }
    return NULL;
}

/* NULL if there is none. */
static const char *own_objection(void)
{
    if (!onc_accelerator_settings.ipc) {
        return "accelerator_cuda_ipc is off";
    }
    int device = MCA_ACCELERATOR_NO_DEVICE_ID;
    if (onc_cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS) {
        onc_remember_device(device);
        return NULL;
    }
    return onc_accelerator_settings.ipc_without_context ? NULL
                                                        : "this rank has no CUDA context yet";
}

/* A rank that objects does not wait, so a program that never uses CUDA pays for one write. */
static const char *node_objection(void)
{
    onc_roll_call_t call = onc_node_roll_call("smcuda");
    if (call.ranks == 1) {
        return "this rank is alone on its node";
    }
    const char *objection = own_objection();
    if (objection != NULL) {
        onc_roll_call_cancel(&call);
        return objection;
    }
    char **answers = onc_roll_call_answer(&call, "yes") ? onc_roll_call_collect(&call) : NULL;
    if (answers == NULL) {
        return "another rank on this node has no CUDA context yet, or did not answer in time";
    }
    onc_roll_call_free(&call, answers);
    return NULL;
}

/* Senders that share a receiver's one queue slow each other. All the node's ranks get here. */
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

bool onc_smcuda_must_stay_off(void)
{
    /* Open MPI closes a transport that fails to start, so one that is open runs or is starting. */
    if (onc_open_component(&opal_btl_base_framework, "smcuda") == NULL ||
        onc_running_transport("smcuda") != NULL) {
        return false;
    }
    const char *objection = node_objection();
    if (objection != NULL) {
        ONC_NOTE("messages on device buffers go through host memory: %s", objection);
    } else {
        ONC_NOTE("messages on device buffers go by CUDA IPC within the node");
        give_smcuda_more_queues();
    }
    return objection != NULL;
}
