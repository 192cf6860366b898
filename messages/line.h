/*
 * Calls reach the PML in the order that MPI requires. One that cannot go yet, or that another
 * thread is posting, stands in line, and holds back later ones that could match the same. No thread
 * waits for another: whichever posts a call also posts those that it held back.
 */
#ifndef ONC_MESSAGES_LINE_H
#define ONC_MESSAGES_LINE_H

#include "messages/message.h"

/* Whether such a call would overtake none that the PML has yet to get. */
bool line_is_clear_for(envelope_t envelope);

/* Gives it its place, for a call that is not ready. */
void line_enter(message_t *message);

/*
 * Calls `line.post` once it is its turn, and at once for a message that has no place. With a result
 * of false it keeps its place, and must be made ready again in a later step.
 */
void line_ready(message_t *message);

/* Both, for a call that is ready. */
void line_pass(message_t *message);

/* With the lock held. True if it was ready and held back. It must then be made ready again. */
bool line_stop_following(message_t *message);

/* For a probe, of which only the envelope counts. False if it is not its turn. */
bool line_try_enter(message_t *probe);
void line_leave(message_t *probe);

bool line_has_sends(void);
void line_stop(void);

#endif
