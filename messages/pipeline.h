/*
 * A message that is not staged whole passes through a ring of pinned buffers while pml/ob1 carries
 * it in fragments. A send's downloads run ahead of those, and a receive's uploads behind.
 */
#ifndef ONC_MESSAGES_PIPELINE_H
#define ONC_MESSAGES_PIPELINE_H

#include "messages/message.h"

/* The part of the limit on pinned memory that whole messages leave to rings and bounce buffers. */
size_t pipeline_share(void);

/*
 * From within the PML, for one fragment at a time: bytes [first, first + bytes) of a message whose
 * mark has been passed.
 */
void pipeline_move(message_t *message, size_t first, size_t bytes, char *fragment);

/* Once the PML has ended the message, and not from within it. The result is that of all copies. */
CUresult pipeline_end(message_t *message);

#endif
