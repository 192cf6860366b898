/* A message at its receiver, from the descriptor's arrival to the reply. */
#ifndef ONC_MESSAGES_ARRIVAL_H
#define ONC_MESSAGES_ARRIVAL_H

#include "messages/location.h"
#include "messages/neighbours.h"
#include "runtime/ipc/mappings.h"

#include <sys/queue.h>

typedef struct arrival {
    TAILQ_ENTRY(arrival) link;
    TAILQ_ENTRY(arrival) ticket_link; /* while the sender may still send the data itself */
    neighbour_t *sender;
    descriptor_t descriptor;
    compat_ack_t ack;
    bool to_device;
    location_t target;
    /* What is fetched next: all of the target, or one piece. */
    place_t place;
    size_t first, bytes;
    mapping_t *mapping;
    bool sender_claimed;
    void *_Atomic data; /* in host memory, for ob1 to unpack */
    send_reason_t declined;
} arrival_t;

TAILQ_HEAD(arrival_list, arrival);

#endif
