/* pml/ob1 lets the receiver of a large host message fetch it straight into its own buffer, also
 * if that is on a device. btl/self and btl/sm fetch with the CPU, so we put host memory between. */
#include "component/entries.h"
#include "component/transports.h"

#include <stdlib.h>
#include <sys/param.h>

static struct {
    const char *name;
    mca_btl_base_module_t *module;
    mca_btl_base_module_get_fn_t get; /* has finished on return */
} transports[] = {{.name = "self"}, {.name = "sm"}};

static void ignore_completion(ONC_UNUSED mca_btl_base_module_t *btl,
                              ONC_UNUSED struct mca_btl_base_endpoint_t *peer,
                              ONC_UNUSED void *local,
                              ONC_UNUSED mca_btl_base_registration_handle_t *handle,
                              ONC_UNUSED void *context, ONC_UNUSED void *data,
                              ONC_UNUSED int status)
{
}

static int guarded_get(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *peer,
                       void *local, uint64_t remote,
                       mca_btl_base_registration_handle_t *local_handle,
                       mca_btl_base_registration_handle_t *remote_handle, size_t bytes, int flags,
                       int order, mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    mca_btl_base_module_get_fn_t get = transports[btl == transports[0].module ? 0 : 1].get;
    onc_pointer_t pointer;
    if (!onc_pointer_on_device(local, &pointer)) {
        return get(btl, peer, local, remote, local_handle, remote_handle, bytes, flags, order, done,
                   context, data);
    }
    char *bounce = malloc(MIN(bytes, ONC_BOUNCE_BYTES));
    int status = bounce != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    for (size_t offset = 0; status == OPAL_SUCCESS && offset < bytes; offset += ONC_BOUNCE_BYTES) {
        size_t piece = MIN(bytes - offset, ONC_BOUNCE_BYTES);
        status = get(btl, peer, bounce, remote + offset, NULL, remote_handle, piece, flags, order,
                     ignore_completion, NULL, NULL);
        if (status == OPAL_SUCCESS) {
            status = onc_copy((char *)local + offset, bounce, piece);
        }
    }
    free(bounce);
    if (status == OPAL_SUCCESS) {
        done(btl, peer, local, local_handle, context, data, OPAL_SUCCESS);
    }
    return status;
}

void onc_guard_single_copy(void)
{
    for (size_t i = 0; i < sizeof transports / sizeof *transports; i++) {
        mca_btl_base_module_t *module = onc_running_transport(transports[i].name);
        if (module != NULL && module->btl_get != NULL && module->btl_get != guarded_get) {
            transports[i].module = module;
            transports[i].get = module->btl_get;
            module->btl_get = guarded_get;
        }
    }
}
