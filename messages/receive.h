/* The receiver's side: has the transfer engine copy the messages that ob1 has matched. */
#ifndef ONC_MESSAGES_RECEIVE_H
#define ONC_MESSAGES_RECEIVE_H

#include "messages/neighbours.h"

void receive_rts(neighbour_t *sender, const rts_t *rts);
void receive_matched(void *message, mca_pml_base_request_t *request, const compat_ack_t *ack);
void receive_fragment(const fragment_t *fragment);
void receive_eager_data(neighbour_t *sender, uint64_t number, const void *data, size_t bytes);

/* Once the engine has stopped. */
void receives_stop(void);

#endif
