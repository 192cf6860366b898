/* Device messages match as host messages do. Rank 0 sends to rank 1, and CUDA starts when a case
 * first needs it.
 *
 *   --host           no rank starts CUDA        --threads     MPI_THREAD_MULTIPLE
 *   --host-receiver  rank 1 never starts CUDA   --messages=N  in a flood
 *   --seed=N --rounds=N
 */
#include "tests/mpi/support/start.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SENDS (world_rank == 0)
#define RECEIVES (world_rank == 1)

enum {
    TAG = 7,
    MESSAGES = 48,
    ROOM = 10 * 1024 + 16, /* words of every receive */
    UNTOUCHED = 1
};

static const int lengths[] = {0, 0, 0, 2, 128, 1300, 10 * 1024}; /* in words */

/* The runner forbids it where the transport would match such receives out of order. */
static bool may_mix_sources(void)
{
    return getenv("TEST_UNMIXED_SOURCES") == NULL;
}

/* What stands for that kind on this rank. */
static memory_t usable(memory_t kind)
{
    static _Thread_local bool started;
    if (kind == MEMORY_HOST || chosen_memory() == MEMORY_HOST ||
        (RECEIVES && option_number("host-receiver", 0))) {
        return MEMORY_HOST;
    }
    if (!started) {
        gpu_start();
        started = true;
    }
    return kind;
}

static buffer_t slots_new(memory_t kind, int slots, uint32_t first, uint32_t step)
{
    buffer_t buffer = buffer_new(usable(kind), (size_t)slots * ROOM * 4);
    buffer_set_ramp(&buffer, first, step);
    return buffer;
}

/* Message n is the start of slot n of a source, so its words are its own. */
static uint32_t first_word(int number)
{
    return 100 + (uint32_t)number * ROOM;
}

static buffer_t source_new(memory_t kind, int slots)
{
    return slots_new(kind, slots, first_word(0), 1);
}

static buffer_t target_new(memory_t kind, int slots)
{
    return slots_new(kind, slots, UNTOUCHED, 0);
}

static char *slot(const buffer_t *buffer, int index)
{
    return buffer->data + (size_t)index * ROOM * 4;
}

static void check_slot(const buffer_t *target, int index, int number, int words)
{
    uint32_t got[ROOM];
    buffer_read(target, (size_t)index * sizeof got, got, sizeof got);
    for (int i = 0; i < ROOM; i++) {
        uint32_t wanted = i < words ? first_word(number) + i : UNTOUCHED;
        CHECK(got[i] == wanted, "word %d of message %d, which has %d, is %u, not %u", i, number,
              words, got[i], wanted);
    }
}

static int words_in(const MPI_Status *status)
{
    int words = 0;
    MPI_Get_count(status, MPI_UINT32_T, &words);
    return words;
}

static void check_status(const MPI_Status *status, int source, int number, int words)
{
    CHECK(words_in(status) == words && status->MPI_SOURCE == source && status->MPI_TAG == TAG,
          "message %d has %d words from rank %d with tag %d, not %d from %d with %d", number,
          words_in(status), status->MPI_SOURCE, status->MPI_TAG, words, source, TAG);
}

typedef enum {
    ISEND,
    ISSEND,
    IBSEND,
    BSEND,
    SEND_INIT,
    SSEND_INIT,
    BSEND_INIT,
    SEND, /* these two may wait for the receiver */
    SSEND,
    SEND_CALLS
} send_call_t;

typedef enum {
    IRECV,
    RECV_INIT,
    RECV, /* from here on they wait for the sender */
    PROBE,
    IPROBE,
    MPROBE,
    IMPROBE,
    RECEIVE_CALLS
} receive_call_t;

typedef enum {
    RECEIVES_FIRST,
    SENDS_FIRST,
    RACING,
    TIMINGS
} timing_t;

typedef struct {
    int words;
    memory_t from, to;
    send_call_t send;
    receive_call_t receive;
    bool any_source, any_tag;
    MPI_Comm comm;
    int peer;
    MPI_Request request;
    MPI_Message matched;
    MPI_Status status;
} message_t;

/* Messages with one tag. Both ranks draw the same ones. */
typedef struct {
    message_t messages[MESSAGES];
    buffer_t buffers[MEMORY_KINDS];
    void *attached;
} series_t;

static void series_draw(series_t *series, uint64_t seed, timing_t timing, receive_call_t last)
{
    static const memory_t sources[] = {MEMORY_DEVICE, MEMORY_DEVICE, MEMORY_POOL, MEMORY_HOST};
    bool unanswered = false;
    *series = (series_t){0};
    for (message_t *message = series->messages; message < series->messages + MESSAGES; message++) {
        *message = (message_t){.comm = WORLD, .peer = 1 - world_rank, .request = MPI_REQUEST_NULL};
        message->words = lengths[random_below(&seed, LENGTH(lengths))];
        message->from = sources[random_below(&seed, LENGTH(sources))];
        message->to = random_percent(&seed, 60) ? MEMORY_DEVICE : MEMORY_HOST;
        message->receive = random_below(&seed, timing == RECEIVES_FIRST ? RECV : (int)last + 1);
        bool may_wait = timing != SENDS_FIRST && message->receive < MPROBE;
        message->send = random_below(&seed, may_wait ? SEND_CALLS : SEND);
        /* mtl/ofi gives the answer to a synchronous send to the oldest one with its envelope. */
        unanswered |=
            (message->send == ISSEND || message->send == SSEND_INIT) && message->receive >= MPROBE;
        if (unanswered && message->send == SSEND) {
            message->send = SEND;
        }
        message->any_source = random_percent(&seed, 25);
        message->any_tag = random_percent(&seed, 25);
        if (!may_mix_sources()) {
            message->any_source = series->messages[0].any_source;
        }
    }
}

static buffer_t *series_buffer(series_t *series, memory_t kind)
{
    buffer_t *buffer = &series->buffers[kind];
    if (buffer->data == NULL) {
        *buffer = (SENDS ? source_new : target_new)(kind, MESSAGES);
    }
    return buffer;
}

static void send_one(series_t *series, int number)
{
    static __typeof__(MPI_Isend) *const with_request[SEND_CALLS] = {
        [ISEND] = MPI_Isend,         [ISSEND] = MPI_Issend,         [IBSEND] = MPI_Ibsend,
        [SEND_INIT] = MPI_Send_init, [SSEND_INIT] = MPI_Ssend_init, [BSEND_INIT] = MPI_Bsend_init};
    static __typeof__(MPI_Send) *const blocking[SEND_CALLS] = {
        [BSEND] = MPI_Bsend, [SEND] = MPI_Send, [SSEND] = MPI_Ssend};
    message_t *message = &series->messages[number];
    char *data = slot(series_buffer(series, message->from), number);
    if (series->attached == NULL) {
        const int bytes = 2 * MESSAGES * (4 * ROOM + MPI_BSEND_OVERHEAD);
        series->attached = test_allocate(bytes, 1);
        MPI_Buffer_attach(series->attached, bytes);
    }
    if (blocking[message->send] != NULL) {
        blocking[message->send](data, message->words, MPI_UINT32_T, message->peer, TAG,
                                message->comm);
        return;
    }
    with_request[message->send](data, message->words, MPI_UINT32_T, message->peer, TAG,
                                message->comm, &message->request);
    if (message->send >= SEND_INIT) {
        MPI_Start(&message->request);
    }
}

static void probe_one(message_t *message, int source, int tag)
{
    int found = 0;
    if (message->receive == PROBE) {
        MPI_Probe(source, tag, message->comm, &message->status);
    } else if (message->receive == MPROBE) {
        MPI_Mprobe(source, tag, message->comm, &message->matched, &message->status);
    }
    while (message->receive == IPROBE && !found) {
        MPI_Iprobe(source, tag, message->comm, &found, &message->status);
    }
    while (message->receive == IMPROBE && !found) {
        MPI_Improbe(source, tag, message->comm, &found, &message->matched, &message->status);
    }
}

/* Only MPI_Recv completes here, so that later calls have earlier ones outstanding. */
static void receive_one(series_t *series, int number)
{
    message_t *message = &series->messages[number];
    char *data = slot(series_buffer(series, message->to), number);
    int source = message->any_source ? MPI_ANY_SOURCE : message->peer;
    int tag = message->any_tag ? MPI_ANY_TAG : TAG;
    if (message->receive >= PROBE) {
        probe_one(message, source, tag);
        check_status(&message->status, message->peer, number, message->words);
    }
    if (message->receive == RECV) {
        MPI_Recv(data, ROOM, MPI_UINT32_T, source, tag, message->comm, &message->status);
    } else if (message->receive == RECV_INIT) {
        MPI_Recv_init(data, ROOM, MPI_UINT32_T, source, tag, message->comm, &message->request);
        MPI_Start(&message->request);
    } else if (message->receive < MPROBE) {
        MPI_Irecv(data, ROOM, MPI_UINT32_T, source, tag, message->comm, &message->request);
    }
}

static void series_post(series_t *series, int first, int end)
{
    for (int number = first; world_rank < 2 && number < end; number++) {
        (SENDS ? send_one : receive_one)(series, number);
    }
}

/* From the last message to the first. */
static void series_finish(series_t *series)
{
    for (int number = MESSAGES; RECEIVES && number-- > 0;) {
        message_t *message = &series->messages[number];
        char *data = slot(series_buffer(series, message->to), number);
        if (message->receive >= MPROBE && number % 2 == 0) {
            MPI_Mrecv(data, ROOM, MPI_UINT32_T, &message->matched, &message->status);
        } else if (message->receive >= MPROBE) {
            MPI_Imrecv(data, ROOM, MPI_UINT32_T, &message->matched, &message->request);
        }
    }
    for (int number = MESSAGES; number-- > 0;) {
        message_t *message = &series->messages[number];
        if (message->request != MPI_REQUEST_NULL) {
            MPI_Wait(&message->request, &message->status);
        }
        if (message->request != MPI_REQUEST_NULL) {
            MPI_Request_free(&message->request);
        }
        if (RECEIVES) {
            check_status(&message->status, message->peer, number, message->words);
            check_slot(series_buffer(series, message->to), number, number, message->words);
        }
    }
    if (series->attached != NULL) {
        int bytes = 0;
        MPI_Buffer_detach(&series->attached, &bytes);
        free(series->attached);
    }
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        buffer_free(&series->buffers[kind]);
    }
}

static void wait_for_turn(timing_t timing, bool posted)
{
    bool leads = timing == RECEIVES_FIRST ? RECEIVES : SENDS;
    if (timing != RACING && posted == leads) {
        MPI_Barrier(WORLD);
    }
}

static void run_series(receive_call_t last)
{
    for (long round = 0; round < option_number("rounds", 9); round++) {
        series_t series;
        timing_t timing = round % TIMINGS;
        test_note("round %ld", round);
        series_draw(&series, random_fork(option_number("seed", 1), round), timing, last);
        wait_for_turn(timing, false);
        series_post(&series, 0, MESSAGES);
        wait_for_turn(timing, true);
        series_finish(&series);
    }
}

static void empty_among_others(void)
{
    run_series(RECV);
}

static void probes(void)
{
    run_series(IMPROBE);
}

/* As a process's first case. Before CUDA starts, empty messages of each mode are left unreceived,
 * or with --posted, receives are left unmatched. */
static void before_cuda_starts(void)
{
    const int early = 2 * SEND;
    bool posted = option_number("posted", 0), leads = posted ? RECEIVES : SENDS;
    series_t series;
    series_draw(&series, 5, SENDS_FIRST, IMPROBE);
    for (int number = 0; number < early; number++) {
        message_t *message = &series.messages[number];
        message->send = number % SEND;
        if (posted) {
            message->receive = number % RECV;
            message->to = MEMORY_HOST;
        }
        if (!posted || number < SEND) {
            message->words = 0;
            message->from = MEMORY_HOST;
        }
    }
    series_post(&series, 0, leads ? early : 0);
    MPI_Barrier(WORLD);
    series_post(&series, leads ? early : 0, SENDS ? MESSAGES : 0);
    MPI_Barrier(WORLD);
    series_post(&series, leads ? early : 0, SENDS ? 0 : MESSAGES);
    series_finish(&series);
}

/* One request on each side serves messages of both kinds in turn. */
static void persistent_again(void)
{
    for (int pass = 0; world_rank < 2 && pass < 2; pass++) {
        buffer_t buffer = SENDS ? source_new(MEMORY_DEVICE, 1)
                                : target_new(pass == 0 ? MEMORY_DEVICE : MEMORY_HOST, 1);
        MPI_Request requests[LENGTH(lengths)];
        int count = SENDS ? LENGTH(lengths) : 1;
        for (int i = 0; i < count; i++) {
            SENDS
            ? MPI_Send_init(buffer.data, lengths[i], MPI_UINT32_T, 1, TAG, WORLD, &requests[i])
            : MPI_Recv_init(buffer.data, ROOM, MPI_UINT32_T, 0, TAG, WORLD, &requests[i]);
        }
        for (int i = 0; i < 4 * LENGTH(lengths); i++) {
            int which = 3 * i % LENGTH(lengths);
            MPI_Status status;
            MPI_Start(&requests[which % count]);
            MPI_Wait(&requests[which % count], &status);
            if (RECEIVES) {
                check_status(&status, 0, 0, lengths[which]);
                check_slot(&buffer, 0, 0, lengths[which]);
                buffer_set_ramp(&buffer, UNTOUCHED, 0);
            }
        }
        for (int i = 0; i < count; i++) {
            MPI_Request_free(&requests[i]);
        }
        buffer_free(&buffer);
    }
}

/* Every rank sends to rank 1, which also sends to itself. */
static void from_any_source(void)
{
    enum {
        EACH = 3 * LENGTH(lengths)
    };
    int total = RECEIVES ? EACH * world_size : 0;
    int *next = test_allocate(world_size, sizeof *next);
    buffer_t source = source_new(MEMORY_DEVICE, EACH * world_size);
    buffer_t target = target_new(MEMORY_DEVICE, total);
    MPI_Request sends[EACH], *receives = test_allocate(total, sizeof(MPI_Request));
    for (int i = 0; i < EACH; i++) {
        int number = i * world_size + world_rank;
        MPI_Isend(slot(&source, number), lengths[number % LENGTH(lengths)], MPI_UINT32_T, 1, TAG,
                  WORLD, &sends[i]);
    }
    for (int i = 0; i < total; i++) {
        MPI_Irecv(slot(&target, i), ROOM, MPI_UINT32_T, MPI_ANY_SOURCE, TAG, WORLD, &receives[i]);
    }
    for (int i = 0; i < total; i++) {
        MPI_Status status;
        MPI_Wait(&receives[i], &status);
        int number = next[status.MPI_SOURCE]++ * world_size + status.MPI_SOURCE;
        check_status(&status, status.MPI_SOURCE, number, lengths[number % LENGTH(lengths)]);
        check_slot(&target, i, number, words_in(&status));
    }
    MPI_Waitall(EACH, sends, MPI_STATUSES_IGNORE);
    free(next);
    free(receives);
    buffer_free(&source);
    buffer_free(&target);
}

/* The messages take turns among the communicators, and are received from one after another. */
static void equal_tags_on_other_communicators(void)
{
    MPI_Comm side, comms[6] = {WORLD};
    int other = 1 - world_rank;
    const int peers[] = {other, other, other, world_size - 1 - other, 0, 0};
    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_dup(WORLD, &comms[2]);
    MPI_Comm_split(WORLD, 0, -world_rank, &comms[3]);
    MPI_Comm_split(WORLD, SENDS, world_rank, &side);
    MPI_Intercomm_create(side, 0, WORLD, SENDS, TAG + 1, &comms[4]);
    MPI_Comm_dup(comms[4], &comms[5]);
    for (int round = 0; round < 3; round++) {
        series_t series;
        series_draw(&series, 20 + round, SENDS_FIRST, round == 0 ? RECV : IMPROBE);
        for (int number = 0; number < MESSAGES; number++) {
            series.messages[number].comm = comms[number % LENGTH(comms)];
            series.messages[number].peer = peers[number % LENGTH(comms)];
        }
        series_post(&series, 0, SENDS ? MESSAGES : 0);
        for (int comm = LENGTH(comms); RECEIVES && comm-- > 0;) {
            for (int number = comm; number < MESSAGES; number += LENGTH(comms)) {
                receive_one(&series, number);
            }
        }
        series_finish(&series);
    }
    for (int i = 1; i < LENGTH(comms); i++) {
        MPI_Comm_free(&comms[i]);
    }
    MPI_Comm_free(&side);
}

/* Each duplicate gets the id of an earlier one. Half are freed before their messages end. */
static void communicator_ids_are_reused(void)
{
    series_t series;
    series_draw(&series, 30, RECEIVES_FIRST, RECV_INIT);
    for (int first = 0; first < MESSAGES; first += 4) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        for (int number = first; number < first + 4; number++) {
            message_t *message = &series.messages[number];
            message->comm = comm;
            message->send = first % 8 == 0 ? SEND : ISEND;
            message->receive = first % 8 == 0 ? RECV : IRECV;
        }
        series_post(&series, first, first + 4);
        MPI_Comm_free(&comm);
    }
    series_finish(&series);
}

static void dawdle(uint64_t *state)
{
    int flag = 0;
    if (random_percent(state, 30)) {
        usleep(random_below(state, 1500));
    }
    for (int turns = random_below(state, 4); turns > 0; turns--) {
        MPI_Iprobe(MPI_ANY_SOURCE, TAG + 1, WORLD, &flag, MPI_STATUS_IGNORE);
    }
}

/* A second message shows that a cancelled receive took nothing, and the other kind only one. */
static void cancel_races_with_send(void)
{
    uint64_t state = random_fork(option_number("seed", 1), world_rank);
    buffer_t buffer = (SENDS ? source_new : target_new)(MEMORY_DEVICE, 3);
    for (int round = 0; round < 20 * LENGTH(lengths); round++) {
        const int words[] = {lengths[round % LENGTH(lengths)], 3};
        test_note("round %d", round);
        MPI_Barrier(WORLD);
        for (int i = 0; SENDS && i < 2; i++) {
            dawdle(&state);
            MPI_Send(slot(&buffer, i), words[i], MPI_UINT32_T, 1, TAG, WORLD);
        }
        if (!RECEIVES) {
            continue;
        }
        MPI_Request request;
        MPI_Status status;
        int cancelled = 0;
        MPI_Irecv(slot(&buffer, 2), ROOM, MPI_UINT32_T, 0, TAG, WORLD, &request);
        dawdle(&state);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        if (!cancelled) {
            check_status(&status, 0, 0, words[0]);
        }
        for (int i = !cancelled; i < 2; i++) {
            MPI_Recv(slot(&buffer, i), ROOM, MPI_UINT32_T, 0, TAG, WORLD, &status);
            check_status(&status, 0, i, words[i]);
            check_slot(&buffer, i, i, words[i]);
        }
        check_slot(&buffer, 2, 0, cancelled ? 0 : words[0]);
        buffer_set_ramp(&buffer, UNTOUCHED, 0);
    }
    buffer_free(&buffer);
}

enum {
    THREADS = 4,
    PER_THREAD = 10 * LENGTH(lengths)
};

static atomic_int arrivals[THREADS * PER_THREAD];

static void *send_in_thread(void *argument)
{
    int thread = (int)(intptr_t)argument;
    buffer_t device = slots_new(MEMORY_DEVICE, PER_THREAD, first_word(thread * PER_THREAD), 1);
    buffer_t host = slots_new(MEMORY_HOST, PER_THREAD, first_word(thread * PER_THREAD), 1);
    MPI_Request requests[PER_THREAD];
    for (int i = 0; i < PER_THREAD; i++) {
        MPI_Isend(slot(i % 4 == 3 ? &host : &device, i), lengths[i % LENGTH(lengths)], MPI_UINT32_T,
                  1, TAG, WORLD, &requests[i]);
        if (thread % 2 == 0) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        }
    }
    MPI_Waitall(PER_THREAD, requests, MPI_STATUSES_IGNORE);
    buffer_free(&device);
    buffer_free(&host);
    return NULL;
}

static void *receive_in_thread(void *argument)
{
    int thread = (int)(intptr_t)argument, next[THREADS] = {0};
    buffer_t target = target_new(thread == 0 ? MEMORY_HOST : MEMORY_DEVICE, PER_THREAD);
    MPI_Status statuses[PER_THREAD];
    MPI_Request requests[PER_THREAD];
    for (int i = 0; i < PER_THREAD; i++) {
        int source = i % 3 == 0 && may_mix_sources() ? MPI_ANY_SOURCE : 0;
        if (thread == 2) {
            MPI_Irecv(slot(&target, i), ROOM, MPI_UINT32_T, source, TAG, WORLD, &requests[i]);
        } else if (thread == 3) {
            MPI_Message matched;
            MPI_Mprobe(source, TAG, WORLD, &matched, &statuses[i]);
            MPI_Mrecv(slot(&target, i), words_in(&statuses[i]), MPI_UINT32_T, &matched,
                      &statuses[i]);
        } else {
            MPI_Recv(slot(&target, i), ROOM, MPI_UINT32_T, source, TAG, WORLD, &statuses[i]);
        }
    }
    MPI_Waitall(thread == 2 ? PER_THREAD : 0, requests, statuses);
    for (int i = 0; i < PER_THREAD; i++) {
        uint32_t word = first_word(0);
        buffer_read(&target, (size_t)i * ROOM * 4, &word, words_in(&statuses[i]) > 0 ? 4 : 0);
        int number = (int)((word - first_word(0)) / ROOM), sender = number / PER_THREAD;
        CHECK(sender < THREADS, "a message begins with %u, which nobody sent", word);
        check_status(&statuses[i], 0, number, lengths[number % LENGTH(lengths)]);
        check_slot(&target, i, number, words_in(&statuses[i]));
        if (words_in(&statuses[i]) > 0) {
            CHECK(number >= next[sender], "message %d came after %d", number, next[sender] - 1);
            next[sender] = number + 1;
            arrivals[number]++;
        }
    }
    buffer_free(&target);
    return NULL;
}

static void threads_share_an_envelope(void)
{
    if (!option_number("threads", 0)) {
        test_skip("this case needs --threads");
    }
    pthread_t threads[THREADS];
    MPI_Barrier(WORLD);
    for (intptr_t i = 0; world_rank < 2 && i < THREADS; i++) {
        pthread_create(&threads[i], NULL, SENDS ? send_in_thread : receive_in_thread, (void *)i);
    }
    for (int i = 0; world_rank < 2 && i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int number = 0; RECEIVES && number < LENGTH(arrivals); number++) {
        int times = atomic_exchange(&arrivals[number], 0);
        CHECK(times == (lengths[number % LENGTH(lengths)] > 0), "message %d arrived %d times",
              number, times);
    }
}

static void flood(timing_t timing)
{
    const size_t bytes = 8;
    int count = world_rank < 2 ? (int)option_number("messages", 100000) : 0;
    buffer_t buffer = buffer_new(usable(MEMORY_DEVICE), count * bytes);
    MPI_Request *requests = test_allocate(count, sizeof(MPI_Request));
    buffer_set_ramp(&buffer, 0, SENDS);
    usleep(RECEIVES && timing == SENDS_FIRST ? 300000 : 0); /* in which the transport fills */
    wait_for_turn(timing, false);
    for (int i = 0; i < count; i++) {
        char *data = buffer.data + i * bytes;
        SENDS ? MPI_Isend(data, (int)bytes, MPI_BYTE, 1, TAG, WORLD, &requests[i])
              : MPI_Irecv(data, (int)bytes, MPI_BYTE, 0, TAG, WORLD, &requests[i]);
    }
    wait_for_turn(timing, true);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    buffer_check_ramp(&buffer, 0, 1);
    free(requests);
    buffer_free(&buffer);
}

static void many_outstanding(void)
{
    flood(RECEIVES_FIRST);
}

static void many_unexpected(void)
{
    flood(SENDS_FIRST);
}

/* As a process's last case: the sender goes straight on into MPI_Finalize. */
static void freed_sends_outlast_finalize(void)
{
    static buffer_t buffer;
    buffer = (SENDS ? source_new : target_new)(MEMORY_DEVICE, LENGTH(lengths));
    MPI_Barrier(WORLD);
    for (int i = 0; SENDS && i < LENGTH(lengths); i++) {
        MPI_Request request;
        MPI_Isend(slot(&buffer, i), lengths[i], MPI_UINT32_T, 1, TAG, WORLD, &request);
        MPI_Request_free(&request);
    }
    usleep(RECEIVES ? 300000 : 0);
    for (int i = 0; RECEIVES && i < LENGTH(lengths); i++) {
        MPI_Status status;
        MPI_Recv(slot(&buffer, i), ROOM, MPI_UINT32_T, 0, TAG, WORLD, &status);
        check_status(&status, 0, i, lengths[i]);
        check_slot(&buffer, i, i, lengths[i]);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"first", before_cuda_starts},
        {"empty", empty_among_others},
        {"probes", probes},
        {"persistent", persistent_again},
        {"sources", from_any_source},
        {"communicators", equal_tags_on_other_communicators},
        {"reuse", communicator_ids_are_reused},
        {"cancel", cancel_races_with_send},
        {"threads", threads_share_an_envelope},
        {"outstanding", many_outstanding},
        {"unexpected", many_unexpected},
        {"finalize", freed_sends_outlast_finalize},
    };
    int provided;
    test_setup(argc, argv);
    MPI_Init_thread(NULL, NULL,
                    option_number("threads", 0) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    test_run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
