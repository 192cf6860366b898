/* Stands between pml/ob1 and btl/sm or btl/self, and speaks ob1's wire protocol. */
#include "compat/ob1.h"

#include "compat/frameworks.h"

#include "opal/mca/btl/base/base.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
    TAG_MATCH = MCA_BTL_TAG_PML + 1,
    TAG_RENDEZVOUS = MCA_BTL_TAG_PML + 2,
    TAG_ACK = MCA_BTL_TAG_PML + 4,
    TAG_FRAGMENT = MCA_BTL_TAG_PML + 6,
    TAG_NOTICE = MCA_BTL_TAG_USR + 0x4e,
    MATCH_BYTES = 14,        /* of the header of an eager message, */
    PADDED_MATCH_BYTES = 16, /* and in a debug or heterogeneous build */
    INLINE_BYTES = 256,      /* up to which ob1 completes a send without hearing from the peer */
    OURS = 1,                /* marks a send_request that is the `message` of compat_match */
    OWN_DESCRIPTOR = 1 << 30
};

typedef struct {
    uint8_t type, flags;
    uint64_t offset, send_request, receive_request;
} fragment_header_t;

/* Given to ob1 in place of one of the transport's. */
typedef struct {
    mca_btl_base_descriptor_t base;
    mca_btl_base_segment_t segment;
    size_t payload_bytes; /* not packed yet */
    uint64_t data[];
} own_descriptor_t;

/* What has found no room in the transport, or must not overtake something that has found none. */
typedef struct kept {
    STAILQ_ENTRY(kept) next;
    mca_btl_base_tag_t tag;
    mca_btl_base_descriptor_t *descriptor; /* one of ob1's, in place of `data` */
    compat_send_t send;                    /* completes when this has left, if it has a request */
    size_t bytes;
    char data[];
} kept_t;

STAILQ_HEAD(kept_list, kept);

/* One for each peer that has any, so that a peer that takes nothing holds up no other. */
typedef struct backlog {
    struct backlog *next;
    compat_link_t link;
    struct kept_list kept;
} backlog_t;

static struct transport {
    const char *name;
    mca_btl_base_module_t *module;
    mca_btl_base_module_t original;
} sm = {.name = "sm"}, self = {.name = "self"};

static compat_ob1_hooks_t hooks;
static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_NOTICES);
static backlog_t *_Atomic backlogs;

static const mca_btl_base_module_t *original(const mca_btl_base_module_t *btl)
{
    return btl == sm.module ? &sm.original : &self.original;
}

static bool send_now(compat_link_t link, mca_btl_base_tag_t tag, const void *data, size_t bytes)
{
    return original(link.btl)->btl_sendi(link.btl, link.endpoint, NULL, (void *)data, bytes, 0,
                                         MCA_BTL_NO_ORDER, MCA_BTL_DES_FLAGS_PRIORITY, tag,
                                         NULL) == OPAL_SUCCESS;
}

static int flush_in_progress(void)
{
    compat_notices_flush();
    return 0;
}

/* With the lock held. */
static backlog_t *backlog_of(compat_link_t link)
{
    backlog_t *backlog = backlogs;
    while (backlog != NULL &&
           (backlog->link.endpoint != link.endpoint || backlog->link.btl != link.btl)) {
        backlog = backlog->next;
    }
    return backlog;
}

/* ob1 numbers messages with 16 bits, so one that overtook a long backlog would be taken for
 * another. */
static bool is_behind(compat_link_t link)
{
    if (atomic_load_explicit(&backlogs, memory_order_relaxed) == NULL || link.btl == self.module) {
        return false;
    }
    onc_lock(&lock);
    bool behind = backlog_of(link) != NULL;
    onc_unlock(&lock);
    return behind;
}

static void keep(compat_link_t link, kept_t what, const void *data)
{
    kept_t *kept = malloc(sizeof *kept + what.bytes);
    onc_lock(&lock);
    backlog_t *backlog = backlog_of(link);
    bool is_new = backlog == NULL;
    if (kept == NULL || (is_new && (backlog = malloc(sizeof *backlog)) == NULL)) {
        abort();
    }
    if (is_new) {
        *backlog = (backlog_t){backlogs, link, STAILQ_HEAD_INITIALIZER(backlog->kept)};
        backlogs = backlog;
    }
    *kept = what;
    memcpy(kept->data, data, what.bytes);
    STAILQ_INSERT_TAIL(&backlog->kept, kept, next);
    onc_unlock(&lock);
    if (is_new) {
        opal_progress_register(flush_in_progress);
    }
}

/* `send` completes once the data has left, unless it is NULL. */
static void post(compat_link_t link, mca_btl_base_tag_t tag, const void *data, size_t bytes,
                 const compat_send_t *send)
{
    if (is_behind(link) || !send_now(link, tag, data, bytes)) {
        keep(link,
             (kept_t){.tag = tag,
                      .send = send != NULL ? *send : (compat_send_t){.request = NULL},
                      .bytes = bytes},
             data);
    } else if (send != NULL) {
        compat_send_complete(send);
    }
}

void compat_notify(compat_link_t link, const void *notice, size_t bytes)
{
    post(link, TAG_NOTICE, notice, bytes, NULL);
}

/* btl/sm takes every descriptor, and calls its completion function later. */
static bool send_kept(compat_link_t link, const kept_t *kept)
{
    if (kept->descriptor == NULL) {
        return send_now(link, kept->tag, kept->data, kept->bytes);
    }
    original(link.btl)->btl_send(link.btl, link.endpoint, kept->descriptor, kept->tag);
    return true;
}

bool compat_notices_flush(void)
{
    if (backlogs == NULL) {
        return false;
    }
    struct kept_list sent = STAILQ_HEAD_INITIALIZER(sent);
    backlog_t *remaining = NULL;
    kept_t *kept = NULL;
    onc_lock(&lock);
    for (backlog_t *backlog = backlogs, *next = NULL; backlog != NULL; backlog = next) {
        next = backlog->next;
        while ((kept = STAILQ_FIRST(&backlog->kept)) != NULL && send_kept(backlog->link, kept)) {
            STAILQ_REMOVE_HEAD(&backlog->kept, next);
            STAILQ_INSERT_TAIL(&sent, kept, next);
        }
        if (kept != NULL) {
            backlog->next = remaining;
            remaining = backlog;
        } else {
            free(backlog);
        }
    }
    backlogs = remaining;
    onc_unlock(&lock);
    for (; (kept = STAILQ_FIRST(&sent)) != NULL; free(kept)) {
        STAILQ_REMOVE_HEAD(&sent, next);
        if (kept->send.request != NULL) {
            compat_send_complete(&kept->send);
        }
    }
    return backlogs != NULL;
}

static void deliver(compat_link_t link, mca_btl_base_tag_t tag,
                    const mca_btl_base_segment_t *segments, size_t count)
{
    const mca_btl_active_message_callback_t *callback = &mca_btl_base_active_message_trigger[tag];
    callback->cbfunc(link.btl, &(mca_btl_base_receive_descriptor_t){.endpoint = link.endpoint,
                                                                    .des_segments = segments,
                                                                    .des_segment_count = count,
                                                                    .tag = tag,
                                                                    .cbdata = callback->cbdata});
}

static mca_btl_base_segment_t segment_of(const void *data, size_t bytes)
{
    return (mca_btl_base_segment_t){.seg_addr.pval = (void *)data, .seg_len = bytes};
}

/* ob1 counts what a rendezvous header carried when the transport says that it has gone. Saying so
 * a second time, with all of the data, takes the place of the acknowledgement. */
void compat_send_complete(const compat_send_t *send)
{
    mca_btl_base_segment_t sent = segment_of(NULL, sizeof send->envelope + send->envelope.bytes);
    mca_btl_base_descriptor_t descriptor = {.des_segments = &sent,
                                            .des_segment_count = 1,
                                            .des_cbdata = send->request,
                                            .des_context = send->context};
    send->completion(send->link.btl, send->link.endpoint, &descriptor, OPAL_SUCCESS);
}

void compat_send_resume(const compat_send_t *send, compat_ack_t ack)
{
    ack.send_request = (uintptr_t)send->request;
    mca_btl_base_segment_t segment = segment_of(&ack, sizeof ack);
    deliver(send->link, TAG_ACK, &segment, 1);
}

/* ob1 retries what found no room when one of its own descriptors returns, so long ones are its. */
static void send_eagerly(const compat_send_t *send, mca_btl_base_tag_t tag, const void *data,
                         size_t bytes)
{
    compat_link_t link = send->link;
    mca_btl_base_descriptor_t *descriptor = NULL;
    if (send->envelope.bytes > INLINE_BYTES && !is_behind(link)) {
        descriptor = original(link.btl)->btl_alloc(link.btl, link.endpoint, MCA_BTL_NO_ORDER, bytes,
                                                   MCA_BTL_DES_FLAGS_BTL_OWNERSHIP |
                                                       MCA_BTL_DES_SEND_ALWAYS_CALLBACK);
    }
    if (descriptor == NULL) {
        post(link, tag, data, bytes, send);
        return;
    }
    memcpy(descriptor->des_segments->seg_addr.pval, data, bytes);
    descriptor->des_segments->seg_len = bytes;
    descriptor->des_cbfunc = send->completion;
    descriptor->des_cbdata = send->request;
    descriptor->des_context = send->context;
    original(link.btl)->btl_send(link.btl, link.endpoint, descriptor, tag);
}

void compat_send_in_notice(const compat_send_t *send, const void *notice, size_t bytes)
{
    send_eagerly(send, TAG_NOTICE, notice, bytes);
}

void compat_match(compat_link_t link, compat_envelope_t envelope, void *message)
{
    envelope.send_request = (uintptr_t)message | OURS;
    mca_btl_base_segment_t segment = segment_of(&envelope, sizeof envelope);
    deliver(link, TAG_RENDEZVOUS, &segment, 1);
}

/* ob1 counts a fragment that lies beyond the end of the buffer, but does not read it. */
void compat_receive_complete(compat_link_t link, const compat_ack_t *ack, const void *data,
                             size_t bytes)
{
    fragment_header_t header = {.type = TAG_FRAGMENT,
                                .offset = data != NULL ? 0 : INT64_MAX,
                                .receive_request = ack->receive_request};
    mca_btl_base_segment_t segments[] = {segment_of(&header, sizeof header),
                                         segment_of(data, bytes)};
    deliver(link, TAG_FRAGMENT, segments, 2);
}

static bool on_device(const opal_convertor_t *convertor)
{
    return (convertor->flags & CONVERTOR_ACCELERATOR) != 0;
}

static mca_btl_base_descriptor_t *own_descriptor(size_t header_bytes, size_t payload_bytes)
{
    own_descriptor_t *own = malloc(sizeof *own + header_bytes + payload_bytes);
    if (own == NULL) {
        return NULL;
    }
    own->segment = segment_of(own->data, header_bytes);
    own->payload_bytes = payload_bytes;
    own->base.des_segments = &own->segment;
    own->base.des_segment_count = 1;
    own->base.des_flags = OWN_DESCRIPTOR;
    return &own->base;
}

/* An inline send has no request, so it could not complete later. ob1 then makes one. */
static int hooked_sendi(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                        opal_convertor_t *convertor, void *header, size_t header_bytes,
                        size_t payload_bytes, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
                        mca_btl_base_descriptor_t **descriptor)
{
    if (payload_bytes > 0 && on_device(convertor) && tag == TAG_MATCH && descriptor == NULL) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    if (is_behind((compat_link_t){btl, endpoint})) {
        if (descriptor != NULL) {
            *descriptor = NULL;
        }
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    return original(btl)->btl_sendi(btl, endpoint, convertor, header, header_bytes, payload_bytes,
                                    order, flags, tag, descriptor);
}

/* ob1 would send an acknowledgement that finds no room later, by a way that we do not watch. */
static mca_btl_base_descriptor_t *hooked_alloc(mca_btl_base_module_t *btl,
                                               struct mca_btl_base_endpoint_t *endpoint,
                                               uint8_t order, size_t bytes, uint32_t flags)
{
    const uint32_t ack_flags = MCA_BTL_DES_FLAGS_PRIORITY | MCA_BTL_DES_FLAGS_BTL_OWNERSHIP |
                               MCA_BTL_DES_SEND_ALWAYS_CALLBACK | MCA_BTL_DES_FLAGS_SIGNAL;
    mca_btl_base_descriptor_t *descriptor =
        original(btl)->btl_alloc(btl, endpoint, order, bytes, flags);
    return descriptor == NULL && bytes == sizeof(compat_ack_t) && flags == ack_flags
               ? own_descriptor(bytes, 0)
               : descriptor;
}

/* While it has none, ob1 holds host messages back, and device messages must wait with them. */
static bool has_descriptors(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                            size_t bytes)
{
    mca_btl_base_descriptor_t *descriptor =
        original(btl)->btl_alloc(btl, endpoint, MCA_BTL_NO_ORDER, bytes, 0);
    if (descriptor != NULL) {
        btl->btl_free(btl, descriptor);
    }
    return descriptor != NULL;
}

/* Leaves the data out of a message's first fragment, which alone has priority. */
static mca_btl_base_descriptor_t *hooked_prepare(mca_btl_base_module_t *btl,
                                                 struct mca_btl_base_endpoint_t *endpoint,
                                                 opal_convertor_t *convertor, uint8_t order,
                                                 size_t header_bytes, size_t *bytes, uint32_t flags)
{
    if (on_device(convertor) && (flags & MCA_BTL_DES_FLAGS_PRIORITY) != 0 && *bytes > 0) {
        if (header_bytes == MATCH_BYTES || header_bytes == PADDED_MATCH_BYTES) {
            return has_descriptors(btl, endpoint, header_bytes)
                       ? own_descriptor(header_bytes, *bytes)
                       : NULL;
        }
        if (header_bytes == sizeof(compat_envelope_t)) {
            *bytes = 0;
            return original(btl)->btl_alloc(btl, endpoint, order, header_bytes, flags);
        }
    }
    return original(btl)->btl_prepare_src(btl, endpoint, convertor, order, header_bytes, bytes,
                                          flags);
}

static compat_send_t describe_send(compat_link_t link, const mca_btl_base_descriptor_t *descriptor)
{
    return (compat_send_t){.link = link,
                           .request = descriptor->des_cbdata,
                           .completion = descriptor->des_cbfunc,
                           .context = descriptor->des_context};
}

static void start_eager(compat_link_t link, own_descriptor_t *own)
{
    compat_send_t send = describe_send(link, &own->base);
    memcpy(&send.envelope, own->data, MATCH_BYTES);
    send.eager = true;
    send.envelope.type = TAG_RENDEZVOUS;
    send.envelope.bytes = own->payload_bytes;
    if (!hooks.starting(&send)) {
        struct iovec payload = {(char *)own->data + own->segment.seg_len, own->payload_bytes};
        uint32_t count = 1;
        opal_convertor_pack(&send.request->req_convertor, &payload, &count, &own->payload_bytes);
        send_eagerly(&send, TAG_MATCH, own->data, own->segment.seg_len + own->payload_bytes);
    }
}

static bool take_rendezvous(compat_link_t link, const mca_btl_base_descriptor_t *descriptor)
{
    compat_send_t send = describe_send(link, descriptor);
    if (descriptor->des_segments->seg_len != sizeof send.envelope ||
        descriptor->des_segment_count != 1 || !on_device(&send.request->req_convertor)) {
        return false;
    }
    memcpy(&send.envelope, descriptor->des_segments->seg_addr.pval, sizeof send.envelope);
    return send.envelope.bytes > 0 && hooks.starting(&send);
}

static bool take_ack(const mca_btl_base_descriptor_t *descriptor)
{
    compat_ack_t ack;
    memcpy(&ack, descriptor->des_segments->seg_addr.pval, sizeof ack);
    if ((ack.send_request & OURS) != 0) {
        hooks.matched((void *)(ack.send_request - OURS), (void *)ack.receive_request, &ack);
    }
    return (ack.send_request & OURS) != 0;
}

/* A result of 1 tells ob1 that the descriptor has gone, and that no callback will say so. */
static int hooked_send(mca_btl_base_module_t *btl, struct mca_btl_base_endpoint_t *endpoint,
                       mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    compat_link_t link = {btl, endpoint};
    if ((descriptor->des_flags & OWN_DESCRIPTOR) != 0) {
        own_descriptor_t *own = (own_descriptor_t *)descriptor;
        if (tag == TAG_MATCH) {
            start_eager(link, own);
        } else if (!take_ack(descriptor)) {
            post(link, tag, own->data, own->segment.seg_len, NULL);
        }
        free(own);
        return OPAL_SUCCESS;
    }
    if ((tag == TAG_RENDEZVOUS && take_rendezvous(link, descriptor)) ||
        (tag == TAG_ACK && take_ack(descriptor))) {
        btl->btl_free(btl, descriptor);
        return 1;
    }
    if (is_behind(link)) {
        keep(link, (kept_t){.tag = tag, .descriptor = descriptor}, "");
        return OPAL_SUCCESS;
    }
    return original(btl)->btl_send(btl, endpoint, descriptor, tag);
}

static void receive_notice(mca_btl_base_module_t *btl,
                           const mca_btl_base_receive_descriptor_t *descriptor)
{
    hooks.notified((compat_link_t){btl, descriptor->endpoint},
                   descriptor->des_segments->seg_addr.pval, descriptor->des_segments->seg_len);
}

static void drop_notice(mca_btl_base_module_t *btl,
                        const mca_btl_base_receive_descriptor_t *descriptor)
{
    (void)btl, (void)descriptor;
}

static void attach(struct transport *transport)
{
    mca_btl_base_module_t *module = transport->module = compat_running_btl(transport->name);
    if (module != NULL) {
        transport->original = *module;
        module->btl_sendi = hooked_sendi;
        module->btl_alloc = hooked_alloc;
        module->btl_prepare_src = hooked_prepare;
        module->btl_send = hooked_send;
    }
}

static void detach(const struct transport *transport)
{
    mca_btl_base_module_t *module = transport->module;
    if (module != NULL) {
        module->btl_sendi = transport->original.btl_sendi;
        module->btl_alloc = transport->original.btl_alloc;
        module->btl_prepare_src = transport->original.btl_prepare_src;
        module->btl_send = transport->original.btl_send;
    }
}

void compat_ob1_attach(const compat_ob1_hooks_t *given)
{
    hooks = *given;
    mca_btl_base_active_message_trigger[TAG_NOTICE].cbfunc = receive_notice;
    attach(&sm);
    attach(&self);
}

void compat_ob1_detach(void)
{
    mca_btl_base_active_message_trigger[TAG_NOTICE].cbfunc = drop_notice;
    opal_progress_unregister(flush_in_progress);
    detach(&sm);
    detach(&self);
    for (backlog_t *backlog = NULL; (backlog = backlogs) != NULL; free(backlog)) {
        backlogs = backlog->next;
        for (kept_t *kept = NULL; (kept = STAILQ_FIRST(&backlog->kept)) != NULL; free(kept)) {
            STAILQ_REMOVE_HEAD(&backlog->kept, next);
        }
    }
}

bool compat_sm_is_open(void)
{
    return compat_open_component(&opal_btl_base_framework, sm.name) != NULL;
}
