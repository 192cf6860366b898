/*
 * Finds each receive's descriptor. Of the receives that get empty messages with one envelope, the
 * first to be posted gets the first to be sent, so it takes the oldest descriptor with that
 * envelope.
 */
#ifndef ONC_MESSAGES_PAIRING_H
#define ONC_MESSAGES_PAIRING_H

#include "messages/neighbours.h"

/* The `line.post` of a receive. */
bool pairing_post(message_t *message);

/*
 * For a message that a probe or a blocking receive has found, after all that have been posted.
 * Gives its descriptor, or NULL if the status is right as it is. If it `takes` the message, it is
 * counted, or its descriptor is the caller's.
 */
message_descriptor_t *pairing_find(envelope_t asked, const ompi_status_public_t *status,
                                   bool takes);

/* Forgets the descriptors of a communicator whose unreceived messages the PML has dropped. */
void pairing_forget(const ompi_communicator_t *comm);

/* These need the lock. The first pairs receives that had to wait for earlier ones. */
void pairing_advance(void);

/*
 * Pairs device receives ahead of the PML, where it is certain what that will match. Unless it looks
 * `thoroughly`, it stops at each sender's first message that is not expected.
 */
void pairing_predict(bool thoroughly);

/* Whether a blocking receive can go to the PML as it is, and then call pairing_find. */
bool pairing_allows_plain_receive(void);

void pairing_start(void);

#endif
