/*
 * Eager messages that are ready, and that their receivers have not begun to copy. Such a send must
 * complete without a receive, so after a while its sender takes it back. All need the lock.
 */
#ifndef ONC_MESSAGES_UNCLAIMED_H
#define ONC_MESSAGES_UNCLAIMED_H

#include "messages/message.h"

/* It stays until direct_move_to takes it out. */
void unclaimed_add(message_t *message);

/* A receiver has answered, so the wait begins again. */
void unclaimed_note_reply(void);

/* Calls `resend` for each that has waited long enough, and that no receiver can claim any more. */
void unclaimed_take_back(uint64_t now, void (*resend)(message_t *message, bool was_alone));

#endif
