/* The receiver's side: fetches the messages that ob1 has matched, in batches. */
#ifndef ONC_MESSAGES_RECEIVE_H
#define ONC_MESSAGES_RECEIVE_H

#include "messages/neighbours.h"

void receive_described(neighbour_t *sender, const descriptor_t *descriptor);
void receive_matched(void *message, mca_pml_base_request_t *request, const compat_ack_t *ack);
void receive_piece(const piece_t *piece);
void receive_data(neighbour_t *sender, uint64_t ticket, const void *data, size_t bytes);

/* Returns the number of messages that it dealt with. */
int receives_progress(void);
void receives_stop(void);

#endif
