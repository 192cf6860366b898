/*
 * Over btl/tcp, the receiver of a long contiguous message asks its sender to put it straight into
 * the buffer. pml/ob1 asks for all of it, even if the receive is shorter. We turn such a request to
 * memory of our own, and copy what fits from there.
 */
#include "compat/puts.h"

#include "compat/rdma.h"
#include "runtime/transfer/transfer.h"

#include "opal/mca/btl/base/base.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    PUT_REQUEST_TAG = MCA_BTL_TAG_PML + 8
};

/* What the receiver sends. */
typedef struct {
    uint64_t kind, send;
    opal_object_t *record;
    void *receive;
    uint64_t offset;
    void *target;
    uint64_t bytes;
} put_request_t;

/* The beginning of a PML's receive, whose header includes one that is not always installed. */
typedef struct {
    mca_pml_base_request_t request;
    size_t message_bytes;
} receive_t;

typedef struct {
    void (*ended)(opal_object_t *record, int64_t bytes);
    void *target;
    size_t room;
    char data[];
} spill_t;

static mca_btl_base_module_send_fn_t tcp_send;
static const opal_class_t *rdma_class;

static void take_spill_back(compat_rdma_t *put)
{
    spill_t *spill = put->local;
    put->ended = spill->ended;
    put->local = spill->target;
    free(spill);
}

static void spill_ended(opal_object_t *record, int64_t bytes)
{
    compat_rdma_t *put = compat_rdma_of(record, rdma_class);
    const spill_t *spill = put->local;
    if (bytes > 0 && spill->room > 0) {
        memcpy(spill->target, spill->data, spill->room);
    }
    take_spill_back(put);
    put->ended(record, bytes);
}

/* NULL if the put fits. */
static compat_rdma_t *divert(put_request_t *asked)
{
    compat_rdma_t *put = compat_rdma_of(asked->record, rdma_class);
    if (put == NULL || put->request != asked->receive || put->local != asked->target) {
        return NULL;
    }
    size_t size = put->request->req_count * put->request->req_datatype->super.size;
    size_t end = asked->offset + asked->bytes;
    if (end <= size) {
        return NULL;
    }
    spill_t *spill = malloc(sizeof *spill + asked->bytes);
    if (spill == NULL) {
        onc_transfer_abort(CUDA_ERROR_OUT_OF_MEMORY);
    }
    *spill = (spill_t){put->ended, put->local, size - MIN(size, asked->offset)};
    put->ended = spill_ended;
    put->local = spill;
    asked->target = spill->data;

    /* Over several links, a message comes in parts. ob1 would start later ones at the end of the
     * receive, and then look for the rest for ever. */
    size_t length = ((const receive_t *)put->request)->message_bytes;
    put->request->req_convertor.local_size = end < length ? length : size;
    return put;
}

static int guarded_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *peer,
                        mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    if (tag != PUT_REQUEST_TAG || descriptor->des_segments->seg_len != sizeof(put_request_t)) {
        return tcp_send(btl, peer, descriptor, tag);
    }
    compat_rdma_t *diverted = divert(descriptor->des_segments->seg_addr.pval);
    int status = tcp_send(btl, peer, descriptor, tag);
    if (diverted != NULL && status < 0 && status != OPAL_ERR_RESOURCE_BUSY) {
        take_spill_back(diverted);
    }
    return status;
}

/* Otherwise ob1 leaves a transport that cannot send to one-sided calls. */
static bool uses_all_rdma(void)
{
    const bool *value = NULL;
    int index = mca_base_var_find(NULL, "pml", "ob1", "use_all_rdma");
    mca_base_var_get_value(index, (void *)&value, NULL, NULL);
    return value == NULL || *value;
}

/* btl/tcp has a module for each link. */
bool compat_guard_puts(void)
{
    rdma_class = compat_rdma_class();
    bool covers_all = rdma_class != NULL;
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const char *name = item->btl_component->btl_version.mca_component_name;
        mca_btl_base_module_t *module = item->btl_module;
        if (strcmp(name, "tcp") != 0) {
            covers_all &= strcmp(name, "self") == 0 || strcmp(name, "sm") == 0 ||
                          (module->btl_send == NULL && !uses_all_rdma());
        } else if (module->btl_send != guarded_send) {
            tcp_send = module->btl_send;
            module->btl_send = guarded_send;
        }
    }
    return covers_all;
}
