/* The sender's side: describes a message, and waits for the receiver to fetch it. */
#ifndef ONC_MESSAGES_SEND_H
#define ONC_MESSAGES_SEND_H

#include "messages/notices.h"

bool send_start(const compat_send_t *started);
void send_replied(const reply_t *reply);
void send_pulled(const pull_t *pull);

/* Returns the number of sends that it completed. */
int sends_progress(void);

/* Whether an eager message still depends on this process. */
bool sends_are_open(void);
void sends_stop(void);

#endif
