/* How a send's data is made readable for its receiver: where it lies, or in scratch. */
#ifndef ONC_MESSAGES_SOURCE_H
#define ONC_MESSAGES_SOURCE_H

#include "messages/message.h"
#include "messages/protocol.h"

/* Whether the receiver can read the program's buffer. If so, the message's `end` describes it. */
bool source_is_mappable(message_t *message);

/* Each gives REASON_NONE, or why the data has to go through the host. */
send_reason_t source_use_buffer(message_t *message);

/* Without room for all of it, a message that is not eager goes in fragments. */
send_reason_t source_use_scratch(message_t *message, bool is_eager);

/* For contiguous data. False if the scratch on the host has no room for it. */
bool source_use_host_scratch(message_t *message);

/* Finds room for the next fragment. False if that has to wait. */
bool source_use_fragment(message_t *message, send_reason_t *reason);

/* Fills in where the receiver finds the data, and describes any copy that has to come first. */
void source_describe(message_t *message, message_descriptor_t *descriptor);

/* Once the receiver has read what it was last told of, or never will. */
void source_release(message_t *message);

#endif
