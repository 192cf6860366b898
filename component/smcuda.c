#include "component/smcuda.h"

#include "component/entries.h"
#include "component/node.h"
#include "messages/messages.h"

/* Why this rank does not want btl/smcuda, or NULL if it does. */
static const char *own_objection(void)
{
    if (!onc_accelerator_settings.ipc) {
        return "accelerator_cuda_ipc is off";
    }
    if (onc_messages_cover_node()) {
        return "the plug-in carries device messages itself";
    }
    int device = MCA_ACCELERATOR_NO_DEVICE_ID;
    if (ONC_CUDA(cuCtxGetDevice, &device) == CUDA_SUCCESS) {
        onc_remember_device(device);
        return NULL;
    }
    return onc_accelerator_settings.ipc_without_context ? NULL
                                                        : "this rank has no CUDA context yet";
}

/* A rank that objects does not wait, so a program that never uses CUDA pays for one write. */
static const char *node_objection(void)
{
    onc_rendezvous_t rendezvous = onc_node_rendezvous("smcuda");
    if (rendezvous.ranks == 1) {
        return "this rank is alone on its node";
    }
    const char *objection = own_objection();
    if (objection != NULL) {
        onc_rendezvous_cancel(&rendezvous);
        return objection;
    }
    char **answers =
        onc_rendezvous_answer(&rendezvous, "yes") ? onc_rendezvous_collect(&rendezvous) : NULL;
    if (answers == NULL) {
        return "another rank on this node has no CUDA context yet, or did not answer in time";
    }
    onc_rendezvous_free(&rendezvous, answers);
    return NULL;
}

bool onc_smcuda_wanted(void)
{
    const char *objection = node_objection();
    if (objection != NULL) {
        ONC_NOTE("btl/smcuda stays off: %s", objection);
    } else {
        ONC_NOTE("btl/smcuda carries the messages within the node");
    }
    return objection == NULL;
}
