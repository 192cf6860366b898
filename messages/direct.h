/* Messages within a node under pml/ob1, which the receiver copies from the sender's GPU. */
#ifndef ONC_MESSAGES_DIRECT_H
#define ONC_MESSAGES_DIRECT_H

#include <stdbool.h>

/* False if this job cannot have them. Otherwise direct_start must follow, under ob1. */
bool direct_announce(void);

/* Whether they reach the node's other ranks, and not only this one. */
bool direct_start(void);
void direct_stop(void);

#endif
