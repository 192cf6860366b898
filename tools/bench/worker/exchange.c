#include "tools/bench/worker/exchange.h"

#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"

#include <limits.h>
#include <string.h>

#define AXES 3

static bool has_topology(shape_t shape)
{
    return shape == SHAPE_NEIGHBOR_ALLGATHER || shape == SHAPE_NEIGHBOR_ALLTOALL;
}

bool is_exchange(shape_t shape)
{
    return shape == SHAPE_PING_PONG || shape == SHAPE_RING || shape == SHAPE_HALO ||
           shape == SHAPE_FACES || has_topology(shape);
}

/* Messages go to each of the other ranks in rotation, and never to the sender itself. */
static unsigned shift_of(const exchange_t *exchange, unsigned message)
{
    return 1 + message % (unsigned)(exchange->ranks - 1);
}

int receiver_of(const exchange_t *exchange, const message_t *message)
{
    return (job.rank + (int)message->shift) % exchange->ranks;
}

int sender_of(const exchange_t *exchange, const message_t *message)
{
    return (job.rank + exchange->ranks - (int)message->shift) % exchange->ranks;
}

/* Each of the plans returns the length of a buffer, in elements. */
static size_t plan_blocks(exchange_t *exchange, unsigned blocks)
{
    exchange->message_count = (int)blocks;
    for (unsigned i = 0; i < blocks; i++) {
        unsigned start = i * exchange->count;
        exchange->messages[i] =
            (message_t){.shift = shift_of(exchange, i), .from = start, .to = start};
    }
    return (size_t)blocks * exchange->count;
}

/* MPI puts the left neighbour first, so what goes left arrives in the second block. */
static size_t plan_ring(exchange_t *exchange, bool same_to_both)
{
    unsigned count = exchange->count;
    exchange->message_count = 2;
    exchange->messages[0] = (message_t){.shift = (unsigned)exchange->ranks - 1, .to = count};
    exchange->messages[1] = (message_t){.shift = 1, .from = same_to_both ? 0 : count};
    return 2 * (size_t)count;
}

/* The cube has a layer of ghost cells. An outer layer goes to the ghosts of the opposite side. */
static unsigned sent_layer(unsigned edge, unsigned face)
{
    return face % 2 ? edge : 1;
}

static unsigned ghost_layer(unsigned edge, unsigned face)
{
    return face % 2 ? 0 : edge + 1;
}

static size_t plan_faces(exchange_t *exchange)
{
    unsigned edge = 1;
    while ((edge + 1) * (edge + 1) <= exchange->count)
        edge++;
    exchange->edge = edge;
    exchange->count = edge * edge;
    exchange->message_count = FACES;

    unsigned side = edge + 2, pitches[AXES] = {side * side, side, 1};
    for (unsigned face = 0; face < FACES; face++) {
        unsigned axis = face / 2, row = pitches[axis == 0], column = pitches[axis == 2 ? 1 : 2];
        exchange->messages[face] =
            (message_t){.shift = shift_of(exchange, face),
                        .from = sent_layer(edge, face) * pitches[axis] + row + column,
                        .to = ghost_layer(edge, face) * pitches[axis] + row + column,
                        .row_pitch = row,
                        .column_pitch = column};
    }
    return (size_t)side * side * side;
}

static size_t plan_messages(exchange_t *exchange, shape_t shape)
{
    if (shape == SHAPE_FACES)
        return plan_faces(exchange);
    if (has_topology(shape))
        return plan_ring(exchange, shape == SHAPE_NEIGHBOR_ALLGATHER);
    return plan_blocks(exchange, shape == SHAPE_HALO ? MOST_MESSAGES : 1);
}

exchange_t *exchange_plan(shape_t shape, pattern_t *input, pattern_t *output)
{
    exchange_t *exchange = allocate(1, sizeof *exchange);
    exchange->ranks = shape == SHAPE_PING_PONG ? 2 : job.ranks;
    exchange->count = (unsigned)input->count;
    size_t length = plan_messages(exchange, shape);
    if (length > UINT_MAX)
        fail("an exchange cannot have %zu elements; choose smaller --sizes", length);
    input->block = length;
    input->count = job.rank < exchange->ranks ? length : 0;
    input->first = (unsigned)job.rank;
    input->summed = 1;
    *output = *input;
    return exchange;
}

static MPI_Datatype layer_type(unsigned edge, unsigned axis, unsigned layer, MPI_Datatype element)
{
    int n = (int)edge, sizes[AXES] = {n + 2, n + 2, n + 2};
    int subsizes[AXES] = {n, n, n}, starts[AXES] = {1, 1, 1};
    subsizes[axis] = 1;
    starts[axis] = (int)layer;
    MPI_Datatype type;
    MPI_Type_create_subarray(AXES, sizes, subsizes, starts, MPI_ORDER_C, element, &type);
    MPI_Type_commit(&type);
    return type;
}

void exchange_open(shape_t shape, call_t *call)
{
    exchange_t *exchange = call->exchange;
    unsigned edge = exchange->edge;
    for (unsigned face = 0; edge && face < FACES; face++) {
        exchange->sent_faces[face] = layer_type(edge, face / 2, sent_layer(edge, face), call->type);
        exchange->ghost_faces[face] =
            layer_type(edge, face / 2, ghost_layer(edge, face), call->type);
    }
    if (shape == SHAPE_RING)
        exchange->requests = allocate(2 * exchange->parts, sizeof(MPI_Request));
    if (has_topology(shape))
        MPI_Cart_create(MPI_COMM_WORLD, 1, &job.ranks, (int[]){true}, false, &call->comm);
}

void exchange_close(shape_t shape, call_t *call)
{
    for (unsigned face = 0; call->exchange->edge && face < FACES; face++) {
        MPI_Type_free(&call->exchange->sent_faces[face]);
        MPI_Type_free(&call->exchange->ghost_faces[face]);
    }
    free(call->exchange->requests);
    if (has_topology(shape))
        MPI_Comm_free(&call->comm);
}

static void start_and_wait(call_t *call, bool sends, int peer)
{
    if (sends)
        MPI_Isend(call->input, call->count, call->type, peer, 0, call->comm, &call->request);
    else
        MPI_Irecv(call->output, call->count, call->type, peer, 0, call->comm, &call->request);
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
}

void issue_ping_pong(call_t *call, form_t form)
{
    int peer = 1 - job.rank;
    for (int leg = 0; job.rank < 2 && leg < 2 * call->exchange->round_trips; leg++) {
        bool sends = leg % 2 == job.rank;
        if (form == FORM_NONBLOCKING)
            start_and_wait(call, sends, peer);
        else if (sends)
            MPI_Send(call->input, call->count, call->type, peer, 0, call->comm);
        else
            MPI_Recv(call->output, call->count, call->type, peer, 0, call->comm, MPI_STATUS_IGNORE);
    }
}

void issue_halo(call_t *call, form_t form)
{
    (void)form;
    const exchange_t *exchange = call->exchange;
    const message_t *messages = exchange->messages;
    MPI_Request requests[2 * MOST_MESSAGES];
    int size;
    MPI_Type_size(call->type, &size);
    for (int i = 0; i < MOST_MESSAGES; i++)
        MPI_Irecv((char *)call->output + (size_t)size * messages[i].to, call->count, call->type,
                  sender_of(exchange, &messages[i]), i, call->comm, &requests[i]);
    for (int i = 0; i < MOST_MESSAGES; i++)
        MPI_Isend((char *)call->input + (size_t)size * messages[i].from, call->count, call->type,
                  receiver_of(exchange, &messages[i]), i, call->comm, &requests[MOST_MESSAGES + i]);
    MPI_Waitall(2 * MOST_MESSAGES, requests, MPI_STATUSES_IGNORE);
}

void issue_faces(call_t *call, form_t form)
{
    (void)form;
    const exchange_t *exchange = call->exchange;
    const message_t *messages = exchange->messages;
    MPI_Request requests[2 * FACES];
    for (int i = 0; i < FACES; i++)
        MPI_Irecv(call->output, 1, exchange->ghost_faces[i], sender_of(exchange, &messages[i]), i,
                  call->comm, &requests[i]);
    for (int i = 0; i < FACES; i++)
        MPI_Isend(call->input, 1, exchange->sent_faces[i], receiver_of(exchange, &messages[i]), i,
                  call->comm, &requests[FACES + i]);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
}

/* The sender's input, from the message's first element on. */
static pattern_t sent_pattern(const exchange_t *exchange, const message_t *message, pattern_t whole)
{
    whole.first = (unsigned)sender_of(exchange, message);
    whole.offset = message->from;
    return whole;
}

static bool block_is_right(const exchange_t *exchange, const message_t *message, buffer_t output)
{
    output.address += (size_t)message->to * output.pattern.element;
    output.pattern = sent_pattern(exchange, message, output.pattern);
    output.pattern.count = exchange->count;
    return buffer_is_right(&output);
}

/* The ghost faces must hold the senders' values, and every other cell must still be poisoned. */
static bool cube_is_right(const exchange_t *exchange, const buffer_t *output)
{
    size_t bytes = pattern_span(&output->pattern), element = output->pattern.element;
    char *expected = allocate(bytes, 1), *found = allocate(bytes, 1);
    memset(expected, POISON, bytes);
    for (const message_t *face = exchange->messages; face < exchange->messages + FACES; face++) {
        pattern_t sent = sent_pattern(exchange, face, output->pattern);
        for (unsigned i = 0; i < exchange->count; i++)
            pattern_store(&sent, expected + face->to * element,
                          face_offset(face, exchange->edge, i));
    }
    gpu_copy(found, output->address, bytes);
    bool right = memcmp(found, expected, bytes) == 0;
    free(found);
    free(expected);
    return right;
}

bool exchange_is_right(const exchange_t *exchange, const buffer_t *output)
{
    if (exchange->edge)
        return cube_is_right(exchange, output);
    for (int i = 0; job.rank < exchange->ranks && i < exchange->message_count; i++)
        if (!block_is_right(exchange, &exchange->messages[i], *output))
            return false;
    return true;
}
