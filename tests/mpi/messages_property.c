/* Seeded rounds of messages between random ranks. Each round runs on host buffers and then on
 * memory of random kinds, and must leave the same bytes and statuses both times.
 * --seed=N --first=N --rounds=N --largest=BYTES; --late starts CUDA after MPI_Init. */
#include "tests/mpi/support/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_MESSAGES = 40,
    GUARD = 64,
    /* Each round's exchange is repeated on its buffers, since only those used often are mapped. */
    PASSES = 4
};

typedef enum {
    SHAPE_DENSE,
    SHAPE_VECTOR,
    SHAPE_BACKWARDS,
    SHAPE_INDEXED,
    SHAPE_SUBARRAY,
    SHAPE_RESIZED,
    SHAPE_ABSOLUTE,
    SHAPE_COUNT
} shape_t;

typedef enum {
    FORM_NONBLOCKING,
    FORM_PERSISTENT,
    FORM_BLOCKING,
    FORM_PROBED, /* for a receive */
    FORM_MATCHED,
    FORM_COUNT
} form_t;

typedef enum {
    ORDER_MIXED,
    ORDER_RECEIVES_FIRST,
    ORDER_SENDS_FIRST,
    ORDER_COUNT
} order_t;

typedef struct {
    int rank, rows, offset;
    shape_t shape;
    form_t form;
    memory_t kind;
    /* The rest belongs to one run. */
    buffer_t buffer;
    void *base;
    int count;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Status status;
} end_t;

/* It has send.rows * width elements. The receive may have room for more rows. */
typedef struct {
    end_t send, receive;
    MPI_Datatype element;
    int element_bytes, width, tag, mode;
    bool any_source, any_tag;
    char *expected;
    MPI_Status expected_status;
} message_t;

typedef struct {
    uint64_t seed;
    order_t order;
    int count, late_rank;
    message_t messages[MOST_MESSAGES];
} round_t;

static end_t draw_end(uint64_t *state, int rows, int forms)
{
    return (end_t){.rank = random_below(state, world_size),
                   .rows = rows,
                   .offset = random_percent(state, 70) ? 0 : random_below(state, 17),
                   .shape = random_percent(state, 50) ? SHAPE_DENSE
                                                      : (shape_t)random_below(state, SHAPE_COUNT),
                   .form = (form_t)random_below(state, forms),
                   .kind = random_percent(state, 50) ? MEMORY_DEVICE
                                                     : (memory_t)random_below(state, MEMORY_KINDS)};
}

static message_t draw_message(uint64_t *state, order_t order, int index)
{
    const MPI_Datatype elements[] = {MPI_UINT8_T, MPI_UINT32_T, MPI_DOUBLE};
    const long sizes[] = {64, 300, 5000, 70000, option_number("largest", 300000)};
    message_t message = {.element = elements[random_below(state, LENGTH(elements))]};
    MPI_Type_size(message.element, &message.element_bytes);
    int most = (int)(sizes[random_below(state, LENGTH(sizes))] / message.element_bytes);
    message.width = 1 + random_below(state, most < 300 ? 4 : 70);
    int rows = 2 * random_below(state, most / message.width / 2 + 1);
    bool may_block = order == ORDER_MIXED;
    message.send = draw_end(state, rows, may_block ? FORM_BLOCKING + 1 : FORM_BLOCKING);
    message.receive = draw_end(state, rows + 2 * random_below(state, 2),
                               order != ORDER_RECEIVES_FIRST ? FORM_COUNT : FORM_BLOCKING);
    if (message.receive.form == FORM_MATCHED && getenv("TEST_NO_MATCHED_RECEIVES") != NULL) {
        message.receive.form = FORM_PROBED;
    }
    if (message.send.rank == message.receive.rank && message.send.form == FORM_BLOCKING) {
        message.send.form = FORM_NONBLOCKING;
    }
    message.mode = random_below(state, order == ORDER_RECEIVES_FIRST ? 5 : 4);
    message.any_source = random_percent(state, 20);
    message.any_tag =
        !message.any_source && random_percent(state, 30) && getenv("TEST_UNMIXED_SOURCES") == NULL;
    message.tag = message.any_source ? 2 + index : random_below(state, 2);
    return message;
}

static MPI_Datatype indexed_type(const message_t *message, int rows)
{
    int *starts = test_allocate((size_t)rows + 1, sizeof *starts);
    for (int row = 0; row < rows; row++) {
        starts[row] = (row ^ 1) * (message->width + 2) + row % 7 % 3;
    }
    MPI_Datatype type;
    MPI_Type_create_indexed_block(rows, message->width, starts, message->element, &type);
    free(starts);
    return type;
}

/* No shape takes more than (rows + 2) * (width + 2) elements. */
static void lay_out(const message_t *message, end_t *end)
{
    int width = message->width, rows = end->rows, pitch = width + 2;
    MPI_Aint pitch_bytes = (MPI_Aint)pitch * message->element_bytes;
    MPI_Datatype element = message->element, inner = MPI_DATATYPE_NULL;
    end->base = end->buffer.data + GUARD + end->offset;
    end->count = 1;
    switch (rows > 0 ? end->shape : SHAPE_DENSE) {
    case SHAPE_VECTOR:
        MPI_Type_vector(rows, width, pitch, element, &end->type);
        break;
    case SHAPE_BACKWARDS:
        end->base = (char *)end->base + rows * pitch_bytes;
        MPI_Type_vector(rows, width, -pitch, element, &end->type);
        break;
    case SHAPE_INDEXED:
        end->type = indexed_type(message, rows);
        break;
    case SHAPE_SUBARRAY:
        MPI_Type_create_subarray(3, (int[]){2, rows / 2 + 1, pitch}, (int[]){2, rows / 2, width},
                                 (int[]){0, 1, 1}, MPI_ORDER_C, element, &end->type);
        break;
    case SHAPE_RESIZED:
        end->count = rows;
        MPI_Type_contiguous(width, element, &inner);
        MPI_Type_create_resized(inner, 0, pitch_bytes, &end->type);
        break;
    case SHAPE_ABSOLUTE:
        MPI_Type_vector(rows, width, end->offset % 2 == 0 ? pitch : width, element, &inner);
        MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){(MPI_Aint)end->base}, inner, &end->type);
        end->base = MPI_BOTTOM;
        break;
    default:
        end->count = rows * width;
        MPI_Type_dup(element, &end->type);
    }
    MPI_Type_commit(&end->type);
    if (inner != MPI_DATATYPE_NULL) {
        MPI_Type_free(&inner);
    }
}

static void open_end(const message_t *message, end_t *end, bool on_host)
{
    size_t elements = ((size_t)end->rows + 2) * ((size_t)message->width + 2);
    end->buffer = buffer_new(on_host ? MEMORY_HOST : end->kind,
                             elements * (size_t)message->element_bytes + 3 * (size_t)GUARD);
    end->request = MPI_REQUEST_NULL;
    lay_out(message, end);
}

static void close_end(end_t *end)
{
    if (end->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&end->request);
    }
    MPI_Type_free(&end->type);
    buffer_free(&end->buffer);
}

static void start_send(message_t *message)
{
    static __typeof__(MPI_Send) *const blocking[] = {MPI_Send, MPI_Send, MPI_Ssend, MPI_Bsend,
                                                     MPI_Rsend};
    static __typeof__(MPI_Isend) *const others[][5] = {
        {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        {MPI_Send_init, MPI_Send_init, MPI_Ssend_init, MPI_Ssend_init, MPI_Rsend_init}};
    end_t *end = &message->send;
    int to = message->receive.rank;
    if (end->form == FORM_BLOCKING) {
        blocking[message->mode](end->base, end->count, end->type, to, message->tag, MPI_COMM_WORLD);
    } else if (end->request == MPI_REQUEST_NULL) {
        others[end->form][message->mode](end->base, end->count, end->type, to, message->tag,
                                         MPI_COMM_WORLD, &end->request);
    }
    if (end->form == FORM_PERSISTENT) {
        MPI_Start(&end->request);
    }
}

static void start_receive(message_t *message)
{
    end_t *end = &message->receive;
    int from = message->any_source ? MPI_ANY_SOURCE : message->send.rank;
    int tag = message->any_tag ? MPI_ANY_TAG : message->tag;
    MPI_Message matched;
    if (end->form == FORM_PROBED) {
        int count;
        MPI_Probe(from, tag, MPI_COMM_WORLD, &end->status);
        MPI_Get_count(&end->status, message->element, &count);
        CHECK(count == message->send.rows * message->width, "the probe counts %d", count);
    }
    if (end->form == FORM_NONBLOCKING) {
        MPI_Irecv(end->base, end->count, end->type, from, tag, MPI_COMM_WORLD, &end->request);
    } else if (end->form == FORM_MATCHED) {
        MPI_Mprobe(from, tag, MPI_COMM_WORLD, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(end->base, end->count, end->type, &matched, &end->request);
    } else if (end->form != FORM_PERSISTENT) {
        MPI_Recv(end->base, end->count, end->type, from, tag, MPI_COMM_WORLD, &end->status);
    } else {
        if (end->request == MPI_REQUEST_NULL) {
            MPI_Recv_init(end->base, end->count, end->type, from, tag, MPI_COMM_WORLD,
                          &end->request);
        }
        MPI_Start(&end->request);
    }
}

static void start_all(round_t *round, bool sends, bool receives)
{
    for (message_t *message = round->messages; message < round->messages + round->count;
         message++) {
        if (sends && message->send.rank == world_rank) {
            start_send(message);
        }
        if (receives && message->receive.rank == world_rank) {
            start_receive(message);
        }
    }
}

/* A send buffer is spoilt as soon as its request allows. */
static void exchange(round_t *round)
{
    MPI_Barrier(MPI_COMM_WORLD); /* or a wildcard could match a message of the next exchange */
    start_all(round, round->order == ORDER_SENDS_FIRST, round->order == ORDER_RECEIVES_FIRST);
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(world_rank == round->late_rank ? 2000 : 0);
    start_all(round, round->order != ORDER_SENDS_FIRST, round->order != ORDER_RECEIVES_FIRST);
    for (int i = 0; i < round->count; i++) {
        end_t *send = &round->messages[i].send, *receive = &round->messages[i].receive;
        if (send->rank == world_rank) {
            MPI_Wait(&send->request, MPI_STATUS_IGNORE);
            buffer_set_random(&send->buffer, 0);
        }
        if (receive->rank == world_rank && receive->request != MPI_REQUEST_NULL) {
            MPI_Wait(&receive->request, &receive->status);
        }
    }
}

static void compare(message_t *message, int index)
{
    const end_t *send = &message->send, *end = &message->receive;
    const MPI_Status *expected = &message->expected_status;
    char *bytes = test_allocate(end->buffer.bytes, 1);
    buffer_read(&end->buffer, 0, bytes, end->buffer.bytes);
    if (message->expected == NULL) {
        message->expected = bytes;
        message->expected_status = end->status;
        return;
    }
    int count, expected_count;
    MPI_Get_count(&end->status, MPI_BYTE, &count);
    MPI_Get_count(expected, MPI_BYTE, &expected_count);
    CHECK(count == expected_count && end->status.MPI_TAG == expected->MPI_TAG &&
              end->status.MPI_SOURCE == expected->MPI_SOURCE,
          "message %d has another status than on the host", index);
    CHECK(
        memcmp(bytes, message->expected, end->buffer.bytes) == 0,
        "message %d differs: %d bytes in mode %d from rank %d, %s memory, shape %d, to %s memory, "
        "shape %d",
        index, count, message->mode, send->rank, memory_name(send->kind), send->shape,
        memory_name(end->kind), end->shape);
    free(bytes);
}

#define FOR_OWN_ENDS(round, i, end)                                                                \
    for (int i = 0; (i) < 2 * (round)->count; (i)++)                                               \
        for (end_t * (end) = (i) % 2 ? &(round)->messages[(i) / 2].receive                         \
                                     : &(round)->messages[(i) / 2].send;                           \
             (end) != NULL && (end)->rank == world_rank; (end) = NULL)

static void run(round_t *round, bool on_host)
{
    FOR_OWN_ENDS(round, i, end)
    {
        open_end(&round->messages[i / 2], end, on_host);
    }
    for (int pass = 0; pass < (on_host ? 1 : PASSES); pass++) {
        FOR_OWN_ENDS(round, i, end)
        {
            buffer_set_random(&end->buffer, random_fork(round->seed, (uint64_t)i));
        }
        exchange(round);
        for (int i = 0; i < round->count; i++) {
            if (round->messages[i].receive.rank == world_rank) {
                compare(&round->messages[i], i);
            }
        }
    }
    FOR_OWN_ENDS(round, i, end)
    {
        close_end(end);
    }
}

static void run_round(uint64_t seed)
{
    uint64_t state = seed;
    round_t round = {.seed = seed, .order = (order_t)random_below(&state, ORDER_COUNT)};
    round.count = 1 + random_below(&state, random_percent(&state, 70) ? 8 : MOST_MESSAGES);
    round.late_rank = random_below(&state, 2 * world_size);
    for (int i = 0; i < round.count; i++) {
        round.messages[i] = draw_message(&state, round.order, i);
    }
    run(&round, true);
    run(&round, false);
    for (int i = 0; i < round.count; i++) {
        free(round.messages[i].expected);
    }
}

int main(int argc, char **argv)
{
    test_setup(argc, argv);
    if (!option_number("late", 0)) {
        gpu_start();
    }
    MPI_Init(NULL, NULL);
    gpu_start();
    int room = 2 * MOST_MESSAGES * (int)(option_number("largest", 300000) + 80000);
    void *attached = test_allocate((size_t)room, 1);
    MPI_Buffer_attach(attached, room);
    long seed = option_number("seed", 1), first = option_number("first", 0);
    for (long round = first; round < first + option_number("rounds", 20); round++) {
        test_replay("--seed=%ld --first=%ld --rounds=1", seed, round);
        run_round(random_fork((uint64_t)seed, (uint64_t)round));
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
    return MPI_Finalize();
}
