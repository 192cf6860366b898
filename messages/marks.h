/*
 * Each device message marks the end of the application's work before its call, and waits for that
 * alone. Making a mark is cheap, and asking about one is not. A GPU's marks are passed in order, so
 * one question about the latest usually settles them all.
 */
#ifndef ONC_MESSAGES_MARKS_H
#define ONC_MESSAGES_MARKS_H

#include "messages/message.h"

/* All but mark_ask and mark_drop need the lock. */
/* Asking first saves the mark if the GPU is idle, and suits a call that would ask anyway. */
void mark_take(message_t *message, bool asks_first);

/* If so, mark.result tells whether that work has failed. */
static inline bool mark_is_passed(const message_t *message)
{
    return message->mark.queue == NULL;
}

/* Polls then ask about it, and call `passed`, if given, on any thread with the lock held. */
void mark_await(message_t *message, message_fn passed);

/* Asks about the marks of all GPUs. True if some are left. */
bool marks_settle(void);

/* The same for one message's GPU. True if its mark has been passed. */
bool mark_ask(message_t *message);

/* For a message that needs it no more. True if it had not been passed. */
bool mark_withdraw(message_t *message);
void mark_drop(message_t *message);

void marks_stop(void);

#endif
