/* How a send's data is made readable for its receiver: where it lies, or in scratch. */
#ifndef ONC_MESSAGES_SOURCE_H
#define ONC_MESSAGES_SOURCE_H

#include "messages/location.h"
#include "messages/neighbours.h"
#include "runtime/memory/scratch.h"

typedef struct {
    neighbour_t *receiver;
    bool eager, alone; /* no other send is under way */
    location_t data;
    scratch_chunk_t *chunk; /* if the data, or a fragment of it, is in scratch */
    int export;             /* or -1 */
    eager_claim_t *claim;
} source_t;

/* Fills in what follows the RTS's envelope. Otherwise the data is to go through the host. */
send_reason_t source_describe(source_t *source, rts_t *rts);

/* Fills in the answer to a CTS. False if that has to wait for room. */
bool source_next_fragment(source_t *source, const cts_t *cts, fragment_t *fragment);

/* Once the receiver has read what it was last told of, or never will. */
void source_release(source_t *source);

void sources_stop(void);

#endif
