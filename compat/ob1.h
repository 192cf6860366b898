/*
 * Lets device messages within a node bypass pml/ob1's copies, while ob1 still matches them and owns
 * their requests. docs/compat.md lists what this touches.
 */
#ifndef ONC_COMPAT_OB1_H
#define ONC_COMPAT_OB1_H

#include "compat/transports.h"

#include "ompi/mca/pml/base/pml_base_request.h"
#include "opal/mca/btl/btl.h"

/* The way to a rank of this node, over btl/sm or btl/self. */
typedef struct {
    mca_btl_base_module_t *btl;
    struct mca_btl_base_endpoint_t *endpoint;
} compat_link_t;

/* ob1's rendezvous header: a message's communicator, source, tag, place in the order and size. */
typedef struct {
    uint8_t type, flags;
    uint8_t match[14];
    uint64_t bytes;
    uint64_t send_request;
} compat_envelope_t;

/* ob1's answer to it, which asks the sender for the data in fragments. */
typedef struct {
    uint8_t type, flags;
    uint64_t send_request, receive_request;
    uint64_t offset, bytes;
} compat_ack_t;

/* A send from device memory that ob1 is starting. */
typedef struct {
    compat_link_t link;
    mca_pml_base_request_t *request;
    bool eager; /* it must complete even if no receive is ever posted */
    compat_envelope_t envelope;
    mca_btl_base_completion_fn_t completion;
    void *context;
} compat_send_t;

/* Each may run on any thread, and within any of the functions below. */
typedef struct {
    /* True if the caller takes the send over. It must then get the envelope to the receiver. */
    bool (*starting)(const compat_send_t *send);
    /* A receive has matched the envelope that was given to compat_match with this `message`. */
    void (*matched)(void *message, mca_pml_base_request_t *receive, const compat_ack_t *ack);
    void (*notified)(compat_link_t link, const void *notice, size_t bytes);
} compat_ob1_hooks_t;

/* Between the start of ob1 and its first message. */
void compat_ob1_attach(const compat_ob1_hooks_t *given);
void compat_ob1_detach(void);

/* Whether btl/sm may run. */
bool compat_sm_is_open(void);

/*
 * Sends a short notice to the peer's `notified` hook. Those that find no room are kept,
 * in order.
 */
void compat_notify(compat_link_t link, const void *notice, size_t bytes);

/* Sends the notices that were kept. True if some remain. */
bool compat_notices_flush(void);

/* The sender ends a send with one of these three. The receiver has fetched the data: */
void compat_send_complete(const compat_send_t *send);

/* ob1 is to send it after all; not for an eager send: */
void compat_send_resume(const compat_send_t *send, compat_ack_t ack);

/* A notice carries it; only for an eager send: */
void compat_send_in_notice(const compat_send_t *send, const void *notice, size_t bytes);

/* Gives ob1 an envelope to match. `message` is an even address. */
void compat_match(compat_link_t link, compat_envelope_t envelope, void *message);

/* Completes a matched receive. ob1 unpacks `data`, unless it is NULL since it is in place. */
void compat_receive_complete(compat_link_t link, const compat_ack_t *ack, const void *data,
                             size_t bytes);

#endif
