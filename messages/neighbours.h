/* The ranks of this node that we have exchanged device messages with, this one included. */
#ifndef ONC_MESSAGES_NEIGHBOURS_H
#define ONC_MESSAGES_NEIGHBOURS_H

#include "messages/protocol.h"

typedef struct neighbour {
    struct neighbour *next;
    compat_link_t link;
    bool has_plugin, is_self;
    atomic_bool greeted;
    atomic_bool takes_turns; /* with us on a GPU, as processes do without MPS */
    peer_t *_Atomic peer; /* its segment, once it has greeted us, which shows that it uses CUDA */
    atomic_int
        eager_backoff;   /* eager messages to it that go through the host before we try again */
    int mapping_backoff; /* messages from it that we decline before we try to map again */
} neighbour_t;

/* Tells the node, before Open MPI's start-up exchange, that this rank understands our packets. */
void neighbours_announce(void);

/* `process` is NULL for a rank that has sent us a packet. */
neighbour_t *neighbour_of(compat_link_t link, const struct ompi_proc_t *process);

/* Sends it the name of our segment, once. False if we have none. */
bool neighbour_greet(neighbour_t *neighbour);
void neighbour_greeted(neighbour_t *neighbour, const hello_t *hello);

void neighbours_stop(void);

#endif
