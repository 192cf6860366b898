/* The MPI request of a staged message. */
#ifndef ONC_MESSAGES_STAGING_REQUEST_H
#define ONC_MESSAGES_STAGING_REQUEST_H

#include "messages/staging/queue.h"

typedef struct {
    envelope_t envelope;
    block_t block;
    mca_pml_base_send_mode_t mode; /* of a send */
    ompi_message_t **matched;      /* of a matched receive */
} staged_call_t;

/* `start` is NULL unless it is persistent. The request is a staged_message_t. */
int staged_request_new(const staged_call_t *call, ompi_request_start_fn_t start,
                       ompi_request_t **made);

/* `matched` is NULL for all but a matched receive. */
void staged_request_start(staged_message_t *message, const passage_t *passage,
                          ompi_message_t *matched);

#endif
