/* pml/ob1 lets the receiver of a large host message fetch it straight into its own buffer, also
 * if that is on a device. btl/self and btl/sm fetch with the CPU, so we use a bounce buffer. */
#include "compat/frameworks.h"
#include "compat/rdma.h"
#include "compat/transports.h"

#include "opal/mca/accelerator/accelerator.h"

#include <stdlib.h>
#include <sys/param.h>

static const size_t bounce_bytes = (size_t)1 << 20;

static struct {
    const char *name;
    mca_btl_base_module_t *module;
    mca_btl_base_module_get_fn_t get; /* the original, whose copy is complete when it returns */
} transports[] = {{.name = "self"}, {.name = "sm"}};

static const opal_class_t *transfer_class;

static void ignore_completion(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *peer,
                              void *local, mca_btl_base_registration_handle_t *handle,
                              void *context, void *data, int status)
{
    (void)btl, (void)peer, (void)local, (void)handle, (void)context, (void)data, (void)status;
}

/* ob1 asks for the whole message, even if the receive is shorter. Other callers pass other data. */
static size_t room_for(opal_object_t *data, const void *local, uint64_t remote, size_t bytes)
{
    const compat_rdma_t *transfer = compat_rdma_of(data, transfer_class);
    if (transfer == NULL || transfer->local != local || transfer->remote != remote) {
        return bytes;
    }
    size_t size = transfer->request->req_convertor.local_size;
    return MIN(bytes, size - MIN(size, transfer->offset));
}

static int guarded_get(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *peer,
                       void *local, uint64_t remote,
                       mca_btl_base_registration_handle_t *local_handle,
                       mca_btl_base_registration_handle_t *remote_handle, size_t bytes, int flags,
                       int order, mca_btl_base_rdma_completion_fn_t done, void *context, void *data)
{
    mca_btl_base_module_get_fn_t get = transports[btl == transports[0].module ? 0 : 1].get;
    onc_pointer_t pointer;
    bytes = room_for(data, local, remote, bytes);
    if (!onc_pointer_on_device(local, &pointer)) {
        return get(btl, peer, local, remote, local_handle, remote_handle, bytes, flags, order, done,
                   context, data);
    }
    char *bounce = malloc(MIN(bytes, bounce_bytes));
    int status = bounce != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    for (size_t offset = 0; status == OPAL_SUCCESS && offset < bytes; offset += bounce_bytes) {
        size_t piece = MIN(bytes - offset, bounce_bytes);
        status = get(btl, peer, bounce, remote + offset, NULL, remote_handle, piece, flags, order,
                     ignore_completion, NULL, NULL);
        if (status == OPAL_SUCCESS) {
            status = opal_accelerator.mem_copy(pointer.device, MCA_ACCELERATOR_NO_DEVICE_ID,
                                               (char *)local + offset, bounce, piece,
                                               MCA_ACCELERATOR_TRANSFER_HTOD);
        }
    }
    free(bounce);
    if (status == OPAL_SUCCESS) {
        done(btl, peer, local, local_handle, context, data, OPAL_SUCCESS);
    }
    return status;
}

void compat_guard_single_copy(void)
{
    transfer_class = compat_rdma_class();
    for (size_t i = 0; i < sizeof transports / sizeof *transports; i++) {
        mca_btl_base_module_t *module = compat_running_btl(transports[i].name);
        if (module != NULL && module->btl_get != NULL && module->btl_get != guarded_get) {
            transports[i].module = module;
            transports[i].get = module->btl_get;
            module->btl_get = guarded_get;
        }
    }
}
