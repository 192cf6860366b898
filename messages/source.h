/* How a send's data is made readable for its receiver: where it lies, or in scratch. */
#ifndef ONC_MESSAGES_SOURCE_H
#define ONC_MESSAGES_SOURCE_H

#include "messages/location.h"
#include "messages/neighbours.h"
#include "messages/outbox.h"

typedef struct {
    neighbour_t *receiver;
    bool eager, alone; /* no other send is under way */
    location_t data;
    chunk_t *chunk; /* if the data, or a piece of it, is in scratch */
    int export;     /* or -1 */
} source_t;

/* Fills in the descriptor's place, ticket and GPU. Otherwise the data is to go through the host. */
send_reason_t source_describe(source_t *source, descriptor_t *descriptor);

/* Fills in the answer to a pull. False if that has to wait for room. */
bool source_next_piece(source_t *source, const pull_t *pull, piece_t *piece);

/* Once the receiver has read what it was last told of, or never will. */
void source_release(source_t *source);

void sources_stop(void);

#endif
