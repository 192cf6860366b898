/*
 * A buffered send and MPI_Sendrecv_replace send a copy of the program's buffer. We keep the copy of
 * device data in scratch, where there is room.
 */
#ifndef ONC_MESSAGES_SNAPSHOTS_H
#define ONC_MESSAGES_SNAPSHOTS_H

#include "messages/message.h"

/* Makes the call a standard send of a copy. Returns an MPI error code. */
int snapshot_for_buffered(message_call_t *call, snapshot_t *snapshot);

/* The hook of compat/replace.h. */
bool snapshot_for_replace(block_t block, const void *packed);

/* If that hook has kept this thread a copy for the block, this changes the block to it. */
bool snapshot_claim(block_t *block, snapshot_t *snapshot);

#endif
