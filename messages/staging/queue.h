/* Advances our messages, and hands them to the PML in the order that MPI requires. */
#ifndef ONC_MESSAGES_STAGING_QUEUE_H
#define ONC_MESSAGES_STAGING_QUEUE_H

#include "messages/staging/message.h"

/* What decides whether two calls must keep their order. A probe counts as a receive. */
typedef struct {
    mca_pml_base_request_type_t type;
    int peer, tag;
    ompi_communicator_t *comm;
} envelope_t;

static inline envelope_t envelope_of(const staged_message_t *message)
{
    const mca_pml_base_request_t *call = &message->super;
    return (envelope_t){call->req_type, call->req_peer, call->req_tag, call->req_comm};
}

/* Takes a message that has begun. Whichever thread finds it done ends it. */
void queue_add(staged_message_t *message);

/* Whether such a call would overtake one that the PML has not been given yet. */
bool queue_is_ahead_of(envelope_t envelope);

/* Returns once the PML has every send, or every receive, on the communicator. */
void queue_flush(mca_pml_base_request_type_t type, const ompi_communicator_t *comm);

void queue_stop(void);

#endif
