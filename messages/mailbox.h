/*
 * Each rank's mailbox is a sparse file that it makes while MPI starts. So a sender that has mapped
 * it knows that the receiver sees its descriptors, whatever else may fail.
 */
#ifndef ONC_MESSAGES_MAILBOX_H
#define ONC_MESSAGES_MAILBOX_H

#include "messages/protocol.h"

/* What a rank publishes. */
typedef struct {
    uint64_t process, domain; /* see runtime/shm/segment.h */
    uint32_t index, ranks;    /* its place among the job's ranks on its node, and their number */
} mailbox_name_t;

/* NULL if /dev/shm has no room. */
rank_mailbox_t *mailbox_create(mailbox_name_t *name);
void mailbox_remove(const mailbox_name_t *name);

/* NULL if it cannot be reached. */
rank_mailbox_t *mailbox_attach(const mailbox_name_t *name);
void mailbox_detach(rank_mailbox_t *mailbox, const mailbox_name_t *name);

tray_t *mailbox_tray(rank_mailbox_t *mailbox, const mailbox_name_t *name, unsigned sender);

/* Takes the pages of a sender's rings and first slots, without which touching them could raise
 * SIGBUS. */
bool mailbox_reserve(const mailbox_name_t *name, unsigned sender, unsigned slots);

#endif
