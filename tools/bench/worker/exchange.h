/*
 * Exchanges between neighbours: which messages each has, how they are sent, and what
 * must arrive.
 */
#ifndef BENCH_EXCHANGE_H
#define BENCH_EXCHANGE_H

#include "tools/bench/worker/collective.h"
#include "tools/bench/worker/memory.h"
#include "tools/bench/worker/message.h"

#define FACES 6

struct exchange {
    int ranks; /* the first so many take part */
    int message_count;
    message_t messages[MOST_MESSAGES];
    unsigned count;        /* elements in each message */
    unsigned edge;         /* of the cube whose faces are sent; 0 if messages are contiguous */
    int round_trips;       /* of a ping-pong */
    size_t parts;          /* a ring sends its one message in this many */
    MPI_Request *requests; /* two for each of them */
    MPI_Datatype sent_faces[FACES], ghost_faces[FACES];
};

bool is_exchange(shape_t shape);
int receiver_of(const exchange_t *exchange, const message_t *message);
int sender_of(const exchange_t *exchange, const message_t *message);

/* Given the element and the count of one message in `input`, describes both buffers. */
exchange_t *exchange_plan(shape_t shape, pattern_t *input, pattern_t *output);

/* Make and free the datatypes, requests or topology that the call needs. */
void exchange_open(shape_t shape, call_t *call);
void exchange_close(shape_t shape, call_t *call);

void issue_ping_pong(call_t *call, form_t form);
void issue_ring(call_t *call, form_t form);
void issue_halo(call_t *call, form_t form);
void issue_faces(call_t *call, form_t form);

bool exchange_is_right(const exchange_t *exchange, const buffer_t *output);

#endif
