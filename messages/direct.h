/* Messages within a node under pml/ob1, which the receiver copies from the sender's GPU. */
#ifndef ONC_MESSAGES_DIRECT_H
#define ONC_MESSAGES_DIRECT_H

#include "messages/neighbours.h"

/* Follows neighbours_announce. Returns whether they reach other ranks, and not only this one. */
bool direct_start(void);
void direct_stop(void);

/* send.c */
bool send_start(const compat_send_t *started);
void send_fin(const fin_t *fin);
void send_cts(const cts_t *cts);

/* Whether an eager message still depends on this process. */
bool sends_are_open(void);

/* Once the engine has stopped. */
void sends_stop(void);

/* receive.c */
void receive_rts(neighbour_t *sender, const rts_t *rts);
void receive_matched(void *message, mca_pml_base_request_t *request, const compat_ack_t *ack);
void receive_fragment(const fragment_t *fragment);
void receive_eager_data(neighbour_t *sender, uint64_t number, const void *data, size_t bytes);

/* Once the engine has stopped. */
void receives_stop(void);

#endif
