/* The ranks of this node that we have exchanged device messages with, this one included. */
#ifndef ONC_MESSAGES_NEIGHBOURS_H
#define ONC_MESSAGES_NEIGHBOURS_H

#include "messages/notices.h"

typedef struct neighbour {
    struct neighbour *next;
    compat_link_t link;
    bool has_plugin, is_self;
    atomic_bool greeted;
    atomic_bool switches;   /* it shares our GPU without MPS, so the GPU has to switch between us */
    peer_t *_Atomic peer;   /* its segment, once it has greeted us, which shows that it uses CUDA */
    atomic_int eager_pause; /* small messages to it that go through the host before we try again */
    int mapping_pause;      /* messages from it that we decline before we try to map again */
} neighbour_t;

/* Tells the node, before Open MPI's start-up exchange, that this rank understands notices. */
void neighbours_announce(void);

/* `process` is NULL for a rank that has sent us a notice. The result is NULL if out of memory. */
neighbour_t *neighbour_of(compat_link_t link, const struct ompi_proc_t *process);

/* Sends it the name of our segment, once. False if we have none. */
bool neighbour_greet(neighbour_t *neighbour);
void neighbour_greeted(neighbour_t *neighbour, const hello_t *hello);

void neighbours_stop(void);

#endif
