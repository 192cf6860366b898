/* A collective that only moves data, as this rank's messages. */
#ifndef ONC_ORDERED_TRANSFERS_H
#define ONC_ORDERED_TRANSFERS_H

#include "collectives/call/topology.h"
#include "collectives/ordered/state.h"

typedef struct {
    int peer;
    uint64_t address, bytes;
} transfer_t;

/* How many there may be, each way. */
int transfer_count(const ordered_call_t *call, towards_t towards);

/*
 * Several between two ranks pair up in the order of their indices. One that needs no message has
 * no bytes.
 */
transfer_t transfer_at(const ordered_call_t *call, towards_t towards, int index);

#endif
