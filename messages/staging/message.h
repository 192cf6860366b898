/*
 * One message that the PML cannot have yet, or only through pinned host memory. A send goes through
 * the states in the order below. A staged receive leaves out the first two.
 */
#ifndef ONC_MESSAGES_STAGING_MESSAGE_H
#define ONC_MESSAGES_STAGING_MESSAGE_H

#include "runtime/cuda/pointer.h"
#include "runtime/observe/sends.h"
#include "runtime/transfer/transfer.h"

#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"

#include <sys/queue.h>

typedef enum {
    STAGED_BEFORE_DOWNLOAD, /* waits for the application's earlier work */
    STAGED_DOWNLOADING,
    STAGED_HELD, /* waits for earlier calls that could match the same */
    STAGED_POSTED,
    STAGED_BEFORE_UPLOAD,
    STAGED_UPLOADING,
    STAGED_DONE
} staging_state_t;

typedef struct staged {
    mca_pml_base_request_t super;
    block_t block;
    mca_pml_base_send_mode_t mode;
    staging_state_t state;
    pinned_t *packed; /* NULL if the PML takes the block itself */
    onc_gpu_t *gpu;   /* NULL for host memory */
    onc_event_t mark; /* of the application's work before the call */
    onc_transfer_t transfer;
    ompi_message_t *matched; /* of a matched receive, until it is posted */
    atomic_bool cancelled;
    ompi_request_t *_Atomic lower;
    ompi_status_public_t status;
    observation_t observation;
    /* The rest is the queue's. */
    atomic_int owners;
    work_link_t work;
    TAILQ_ENTRY(staged) unposted;
} staged_message_t;

static inline bool staged_is_send(const staged_message_t *message)
{
    return message->super.req_type == MCA_PML_REQUEST_SEND;
}

/* How the PML gets a block. */
typedef struct {
    enum {
        PASSAGE_HOST_MEMORY,
        PASSAGE_AFTER_APPLICATION, /* as it is, once the application's earlier GPU work has ended */
        PASSAGE_THROUGH_HOST
    } kind;
    onc_pointer_t pointer; /* unless it is host memory */
} passage_t;

/* `matched` is NULL for all but a matched receive. Unless it is `in_turn`, it stops at HELD. */
void staged_begin(staged_message_t *message, const passage_t *passage, ompi_message_t *matched,
                  bool in_turn);

void staged_cancel(staged_message_t *message);

/* False if the state stays as it is. */
bool staged_step(staged_message_t *message);

/* Once it is done: leaves its status in the request. */
void staged_end(staged_message_t *message);

/* ucx.c */

/* False if this thread has to stage the buffer for now. */
bool ucx_survives(const onc_pointer_t *pointer);

#endif
