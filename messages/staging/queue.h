/* Advances the staged messages, and hands sends to the PML in the order that MPI requires. */
#ifndef ONC_MESSAGES_STAGING_QUEUE_H
#define ONC_MESSAGES_STAGING_QUEUE_H

#include "messages/staging/message.h"

/* Takes a message that has begun. `done` runs in whichever thread finds it done. */
void queue_add(staged_t *message, void (*done)(staged_t *message));

/* Whether a send with this envelope would overtake one that the PML has not been given yet. */
bool queue_is_ahead_of(const ompi_communicator_t *comm, int peer, int tag);

/* Returns once the PML has every send on the communicator, or on any if that is NULL. */
void queue_flush(const ompi_communicator_t *comm);

void queue_stop(void);

#endif
