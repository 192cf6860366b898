/*
 * One message on its way through pinned host memory. A send goes through the states in the order
 * below, and a receive starts out as POSTED.
 */
#ifndef ONC_MESSAGES_STAGING_MESSAGE_H
#define ONC_MESSAGES_STAGING_MESSAGE_H

#include "runtime/datatype/host_copy.h"
#include "runtime/observe/sends.h"

#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"

#include <sys/queue.h>

typedef enum {
    STAGED_BEFORE_DOWNLOAD, /* waits for the application's earlier work */
    STAGED_DOWNLOADING,
    STAGED_HELD, /* waits for earlier sends that the same receive could match */
    STAGED_POSTED,
    STAGED_BEFORE_UPLOAD,
    STAGED_UPLOADING,
    STAGED_DONE,
    STAGED_STATE_COUNT
} staged_state_t;

typedef struct staged {
    mca_pml_base_request_t super;
    block_t block;
    mca_pml_base_send_mode_t mode;
    staged_state_t state;
    pinned_t *packed; /* NULL if the PML takes the block itself */
    onc_event_t event;
    ompi_request_t *lower;
    ompi_status_public_t status;
    observation_t observation;
    /* The rest is the queue's. */
    atomic_int owners;
    struct staged *next;
    TAILQ_ENTRY(staged) unposted;
    struct staged *follower;
    atomic_bool follows;
} staged_t;

static inline bool staged_is_send(const staged_t *message)
{
    return message->super.req_type == MCA_PML_REQUEST_SEND;
}

/* `pointer` is NULL for a block that the PML takes, and `matched` for all but a matched receive. */
void staged_begin(staged_t *message, const onc_pointer_t *pointer, ompi_message_t **matched);

/* False if the state stays as it is. */
bool staged_step(staged_t *message);

/* Once it is done: leaves its status in the request. */
void staged_end(staged_t *message);

#endif
