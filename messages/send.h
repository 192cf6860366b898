/* The sender's side: tells the receiver where a message lies, and waits for it to be copied. */
#ifndef ONC_MESSAGES_SEND_H
#define ONC_MESSAGES_SEND_H

#include "messages/protocol.h"

bool send_start(const compat_send_t *started);
void send_fin(const fin_t *fin);
void send_cts(const cts_t *cts);

/* Whether an eager message still depends on this process. */
bool sends_are_open(void);

/* Once the engine has stopped. */
void sends_stop(void);

#endif
