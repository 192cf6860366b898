/* Accesses that their target serves: the window is in a pool that peers cannot map. Rank 0 is the
 * origin and the last rank the target, unless a case says otherwise.
 * --count-messages needs pml_monitoring_enable=1. */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/mpi/support/outside.h"
#include "tests/sim/sim.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define TARGET (world_size - 1)
#define WORD(buffer, index) (buffer).data + 4 * (size_t)(index), 1, MPI_UINT32_T
#define AT(index) TARGET, (MPI_Aint)(index), 1, MPI_UINT32_T

enum {
    MANY = 6000 /* more than are in flight at once */
};

typedef struct {
    MPI_Win win;
    buffer_t memory;
} window_t;

static buffer_t ramp_new(memory_t kind, size_t words, uint32_t first, uint32_t step)
{
    buffer_t buffer = buffer_new(kind, 4 * words);
    buffer_set_ramp(&buffer, first, step);
    return buffer;
}

/* Zeroed, with displacements in words. */
static window_t window_new(size_t words)
{
    window_t window = {.memory = ramp_new(MEMORY_POOL, words, 0, 0)};
    MPI_Win_create(window.memory.data, (MPI_Aint)window.memory.bytes, 4, MPI_INFO_NULL, WORLD,
                   &window.win);
    return window;
}

static void window_free(window_t *window)
{
    MPI_Win_free(&window->win);
    buffer_free(&window->memory);
}

static void check_words(const buffer_t *buffer, const uint32_t *expected, const char *name)
{
    uint32_t *words = test_allocate(buffer->bytes, 1);
    buffer_read(buffer, 0, words, buffer->bytes);
    for (size_t i = 0; i < buffer->bytes / 4; i++) {
        CHECK(memcmp(&words[i], &expected[i], 4) == 0, "word %zu of %s is %u", i, name, words[i]);
    }
    free(words);
}

static long messages_sent(void)
{
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    if (!option_number("count-messages", 0)) {
        return 0;
    }
    if (handle == NULL) {
        MPI_Comm comm = WORLD;
        int index, count;
        routes_now();
        MPI_T_pvar_session_create(&session);
        CHECK(MPI_T_pvar_get_index("pml_monitoring_messages_count", MPI_T_PVAR_CLASS_SIZE,
                                   &index) == MPI_SUCCESS &&
                  MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &count) == MPI_SUCCESS &&
                  MPI_T_pvar_start(session, handle) == MPI_SUCCESS,
              "cannot count messages");
    }
    size_t *by_peer = test_allocate((size_t)world_size, sizeof *by_peer);
    long total = 0;
    MPI_T_pvar_read(session, handle, by_peer);
    for (int peer = 0; peer < world_size; peer++) {
        total += (long)by_peer[peer];
    }
    free(by_peer);
    return total;
}

typedef struct {
    long messages, driver_calls;
    size_t late_launches;
} cost_t;

static cost_t cost_now(void)
{
    static const char *const names[] = {"cuMemcpyAsync", "cuMemcpy2DAsync", "cuLaunchKernel",
                                        "cuGraphLaunch"};
    cost_t cost = {messages_sent(), 0, plugin_level("late_launches")};
    for (int i = 0; sim_control() != NULL && i < LENGTH(names); i++) {
        cost.driver_calls += (long)sim_control()->calls(names[i]);
    }
    return cost;
}

static void check_cost(cost_t before, const char *name)
{
    cost_t now = cost_now();
    long messages = now.messages - before.messages, calls = now.driver_calls - before.driver_calls;
    CHECK(messages <= MANY / 100, "%d %s took %ld messages", MANY, name, messages);
    CHECK(messages > 0 || !option_number("count-messages", 0), "no message was counted");
    CHECK(calls <= MANY / 20 || now.late_launches > before.late_launches,
          "%d %s took %ld copies and launches", MANY, name, calls);
}

/* Kernels are loaded only while the GPU is idle, which it may never be during a flood. */
static void load_kernels(const window_t *window)
{
    enum {
        PUTS = 100,
        TRIES = 4 /* on a busy machine, one may not be enough to see that it is */
    };
    buffer_t zeros = ramp_new(MEMORY_DEVICE, PUTS, 0, 0);
    MPI_Win_lock_all(0, window->win);
    for (int i = 0; world_rank == 0 && i < TRIES * PUTS; i++) {
        MPI_Put(WORD(zeros, i % PUTS), AT(i % PUTS), window->win);
        if (i % PUTS == PUTS - 1) {
            MPI_Win_flush(TARGET, window->win);
        }
    }
    MPI_Win_unlock_all(window->win);
    MPI_Barrier(WORLD);
    buffer_free(&zeros);
}

/* No two adjoin, on either side. */
static void many_share_messages_and_launches(void)
{
    static const char *const names[] = {"Puts", "Accumulates", "Gets", "Fetch_and_ops"};
    window_t window = window_new(2L * MANY);
    buffer_t sent = ramp_new(MEMORY_DEVICE, 2L * MANY, 1, 1);
    buffer_t fetched = buffer_new(MEMORY_DEVICE, sent.bytes);
    uint32_t *expected = test_allocate(2L * MANY, 4);
    load_kernels(&window);
    for (int step = 0; step < LENGTH(names); step++) {
        buffer_set_ramp(&fetched, 0, 0);
        cost_t before = cost_now();
        MPI_Win_fence(0, window.win);
        for (size_t i = 0; world_rank == 0 && i < 2L * MANY; i += 2) {
            if (step == 0) {
                MPI_Put(WORD(sent, i), AT(i), window.win);
            } else if (step == 1) {
                MPI_Accumulate(WORD(sent, i), AT(i), MPI_SUM, window.win);
            } else if (step == 2) {
                MPI_Get(WORD(fetched, i), AT(i), window.win);
            } else {
                MPI_Fetch_and_op(sent.data + 4 * i, fetched.data + 4 * i, MPI_UINT32_T, TARGET,
                                 (MPI_Aint)i, MPI_MIN, window.win);
            }
        }
        MPI_Win_fence(0, window.win);
        if (world_rank == 0 || world_rank == TARGET) {
            check_cost(before, names[step]);
        }
        if (world_rank == 0 && step >= 2) {
            check_words(&fetched, expected, "the result");
        }
        for (uint32_t i = 0; i < 2L * MANY; i += 2) {
            expected[i] = (i + 1) * (step == 1 || step == 2 ? 2 : 1);
        }
        if (world_rank == TARGET) {
            check_words(&window.memory, expected, "the window");
        }
    }
    free(expected);
    buffer_free(&fetched);
    buffer_free(&sent);
    window_free(&window);
}

enum {
    CHAIN_LENGTH = 2500,
    CHAIN_WORDS = 300,
    MOST_IN_UPDATE = 6
};

typedef struct {
    MPI_Op op; /* MPI_OP_NULL compares and swaps */
    int place, words, stride;
    bool fetches;
} update_t;

static update_t draw_update(uint64_t *state)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_REPLACE, MPI_NO_OP, MPI_OP_NULL};
    update_t update = {.op = ops[random_below(state, LENGTH(ops))]};
    bool swaps = update.op == MPI_OP_NULL;
    update.place = random_below(state, CHAIN_WORDS - 3 * MOST_IN_UPDATE);
    update.words = swaps ? 1 : 1 + random_below(state, MOST_IN_UPDATE);
    update.stride = !swaps && random_percent(state, 2) ? 2 + random_below(state, 2) : 1;
    update.fetches = swaps || update.op == MPI_NO_OP || random_percent(state, 50);
    return update;
}

/* A swap has the word to compare with behind its own. */
static void model_update(update_t update, uint32_t *window, const uint32_t *sent, uint32_t *fetched)
{
    for (int i = 0; i < update.words; i++) {
        uint32_t *word = &window[update.place + i * update.stride];
        fetched[i] = update.fetches ? *word : 0;
        if (update.op == MPI_SUM) {
            *word += sent[i];
        } else if (update.op == MPI_BXOR) {
            *word ^= sent[i];
        } else if (update.op == MPI_REPLACE || (update.op == MPI_OP_NULL && *word == sent[1])) {
            *word = sent[i];
        }
    }
}

static void issue_update(update_t update, char *sent, char *fetched, MPI_Win win)
{
    MPI_Datatype type;
    MPI_Type_vector(update.words, 1, update.stride, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    if (update.op == MPI_OP_NULL) {
        MPI_Compare_and_swap(sent, sent + 4, fetched, MPI_UINT32_T, TARGET, update.place, win);
    } else if (update.fetches) {
        MPI_Get_accumulate(sent, update.words, MPI_UINT32_T, fetched, update.words, MPI_UINT32_T,
                           TARGET, update.place, 1, type, update.op, win);
    } else {
        MPI_Accumulate(sent, update.words, MPI_UINT32_T, TARGET, update.place, 1, type, update.op,
                       win);
    }
    MPI_Type_free(&type);
}

/* They overlap in every way, and their values are small so that some swaps succeed. */
static void updates_keep_their_order(void)
{
    const size_t words = (size_t)CHAIN_LENGTH * MOST_IN_UPDATE;
    window_t window = window_new(CHAIN_WORDS);
    uint32_t model[CHAIN_WORDS] = {0};
    uint32_t *values = test_allocate(words, 4), *expected = test_allocate(words, 4);
    uint64_t state = 1;
    for (size_t i = 0; i < words; i++) {
        values[i] = (uint32_t)random_below(&state, 4);
    }
    buffer_t sent[] = {buffer_new(MEMORY_DEVICE, 4 * words), buffer_new(MEMORY_HOST, 4 * words)};
    buffer_t fetched = ramp_new(MEMORY_DEVICE, words, 0, 0);
    buffer_write(&sent[0], 0, values, 4 * words);
    buffer_write(&sent[1], 0, values, 4 * words);
    MPI_Win_fence(0, window.win);
    for (size_t at = 0; at < words; at += MOST_IN_UPDATE) {
        update_t update = draw_update(&state);
        char *origin = sent[random_percent(&state, 30)].data;
        model_update(update, model, values + at, expected + at);
        if (world_rank == 0) {
            issue_update(update, origin + 4 * at, fetched.data + 4 * at, window.win);
        }
    }
    MPI_Win_fence(0, window.win);
    if (world_rank == 0) {
        check_words(&fetched, expected, "the results");
    }
    if (world_rank == TARGET) {
        check_words(&window.memory, model, "the window");
    }
    free(expected);
    free(values);
    buffer_free(&fetched);
    buffer_free(&sent[0]);
    buffer_free(&sent[1]);
    window_free(&window);
}

/* Runs of one target type, between which come another type and none. */
static void types_in_a_batch(void)
{
    enum {
        PUTS = 90,
        ROOM = 8
    };
    window_t window = window_new((size_t)PUTS * ROOM);
    buffer_t sent = ramp_new(MEMORY_DEVICE, (size_t)PUTS * 2, 1, 1);
    uint32_t expected[PUTS * ROOM] = {0};
    MPI_Datatype types[3];
    for (int i = 0; i < LENGTH(types); i++) {
        MPI_Type_create_indexed_block(2, 1, (int[]){1, 2 + i}, MPI_UINT32_T, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    uint64_t state = 2;
    MPI_Win_fence(0, window.win);
    for (size_t i = 0; i < PUTS; i++) {
        int type = random_below(&state, LENGTH(types));
        expected[i * ROOM + 1] = 2 * (uint32_t)i + 1;
        expected[i * ROOM + 2 + (size_t)type] = 2 * (uint32_t)i + 2;
        if (world_rank == 0) {
            MPI_Put(sent.data + 8 * i, 2, MPI_UINT32_T, TARGET, (MPI_Aint)(i * ROOM), 1,
                    types[type], window.win);
        }
    }
    for (int i = 0; i < LENGTH(types); i++) {
        MPI_Type_free(&types[i]);
    }
    MPI_Win_fence(0, window.win);
    if (world_rank == TARGET) {
        check_words(&window.memory, expected, "the window");
    }
    buffer_free(&sent);
    window_free(&window);
}

/* Only a target on another node is the first to tell. Otherwise the call itself fails. */
static void errors_go_to_their_access(void)
{
    enum {
        CALLS = 30
    };
    MPI_Win win;
    buffer_t memory = ramp_new(MEMORY_POOL, 2L * CALLS, 100, 1);
    buffer_t own = ramp_new(MEMORY_DEVICE, CALLS, 0, 1);
    uint32_t in_window[2 * CALLS], in_own[CALLS];
    MPI_Aint base = (MPI_Aint)memory.data;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory.data, 4L * CALLS);
    MPI_Bcast(&base, 1, MPI_AINT, TARGET, WORLD);
    MPI_Request requests[CALLS];
    int errors[CALLS];
    MPI_Win_lock_all(0, win);
    for (uint32_t i = 0; i < CALLS; i++) {
        bool fails = i % 4 == 1;
        MPI_Aint place = base + 4L * (i + (fails ? CALLS : 0));
        in_window[i] = fails || i % 3 == 1 ? 100 + i : i % 3 == 0 ? i : 100 + 2 * i;
        in_window[CALLS + i] = 100 + CALLS + i;
        in_own[i] = !fails && i % 3 == 1 ? 100 + i : i;
        if (world_rank == 0) {
            errors[i] = i % 3 == 0 ? MPI_Rput(WORD(own, i), AT(place), win, &requests[i])
                        : i % 3 == 1
                            ? MPI_Rget(WORD(own, i), AT(place), win, &requests[i])
                            : MPI_Raccumulate(WORD(own, i), AT(place), MPI_SUM, win, &requests[i]);
        }
    }
    for (int i = CALLS - 1; world_rank == 0 && i >= 0; i--) {
        int error =
            errors[i] != MPI_SUCCESS ? errors[i] : MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Error_class(error, &error);
        CHECK(error == (i % 4 == 1 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS), "call %d gave %d", i, error);
    }
    CHECK(MPI_Win_unlock_all(win) == MPI_SUCCESS, "the error of a request came again");
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        check_words(&own, in_own, "the origin's buffer");
    }
    if (world_rank == TARGET) {
        check_words(&memory, in_window, "the window");
    }
    MPI_Win_free(&win);
    buffer_free(&own);
    buffer_free(&memory);
}

/* Needs the simulated driver. Of three calls in a batch, only the second has a device buffer. */
static void failed_download(void)
{
    window_t window = window_new(3);
    buffer_t on_host = ramp_new(MEMORY_HOST, 3, 1, 1);
    buffer_t on_device = ramp_new(MEMORY_DEVICE, 3, 1, 1);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window.win);
    if (world_rank == 0) {
        MPI_Request requests[3];
        sim_control()->fail("cuMemcpyAsync", 1, 1, SIM_USUAL_ERROR);
        for (int i = 0; i < 3; i++) {
            MPI_Rput(WORD(i == 1 ? on_device : on_host, i), AT(i), window.win, &requests[i]);
        }
        for (int i = 0; i < 3; i++) {
            int error = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            CHECK((error != MPI_SUCCESS) == (i == 1), "call %d gave %d", i, error);
        }
    }
    CHECK(MPI_Win_unlock_all(window.win) == MPI_SUCCESS, "the error of a request came again");
    MPI_Barrier(WORLD);
    if (world_rank == TARGET) {
        check_words(&window.memory, (uint32_t[]){1, 0, 3}, "the window");
    }
    buffer_free(&on_device);
    buffer_free(&on_host);
    window_free(&window);
}

static void watch_word(const window_t *window, size_t index, uint32_t value)
{
    for (uint32_t word = 0; word != value;) {
        int unused = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &unused, MPI_STATUS_IGNORE);
        buffer_read(&window->memory, 4 * index, &word, sizeof word);
    }
}

/* The origin waits for a message that is sent only once its Puts have shown. */
static void any_call_sends_them(void)
{
    window_t window = window_new(MANY);
    buffer_t sent = ramp_new(MEMORY_DEVICE, MANY, 1, 1);
    MPI_Win_lock_all(0, window.win);
    if (world_rank == 0) {
        for (int i = 0; i < MANY; i++) {
            MPI_Put(WORD(sent, i), AT(i), window.win);
        }
        MPI_Recv(NULL, 0, MPI_BYTE, TARGET, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (world_rank == TARGET) {
        watch_word(&window, MANY - 1, MANY);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    }
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(WORLD);
    buffer_check_ramp(&window.memory, world_rank == TARGET, world_rank == TARGET);
    buffer_free(&sent);
    window_free(&window);
}

/* The origin uses its buffer again after each, while the target stays outside MPI. */
static void local_flushes_need_no_target(void)
{
    enum {
        AT_ONCE = 100
    };
    MPI_Win shared;
    _Atomic int *has_flushed = shared_counter(&shared);
    window_t window = window_new(MANY);
    buffer_t sent[] = {buffer_new(MEMORY_DEVICE, 4L * AT_ONCE),
                       buffer_new(MEMORY_HOST, 4L * AT_ONCE)};
    load_kernels(&window);
    MPI_Win_lock_all(0, window.win);
    MPI_Barrier(WORLD);
    cost_t before = cost_now();
    for (uint32_t first = 0; world_rank == 0 && first < MANY; first += AT_ONCE) {
        buffer_set_ramp(&sent[0], first + 1, 1);
        buffer_set_ramp(&sent[1], first + 1, 1);
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            MPI_Put(WORD(sent[i % 10 == 0], i), AT(first + i), window.win);
        }
        if (first / AT_ONCE % 2 == 0) {
            MPI_Win_flush_local(TARGET, window.win);
        } else {
            MPI_Win_flush_local_all(window.win);
        }
    }
    *has_flushed += world_rank == 0;
    await(has_flushed, 1);
    MPI_Win_unlock_all(window.win);
    if (world_rank == 0) {
        check_cost(before, "Puts");
    }
    MPI_Barrier(WORLD);
    buffer_check_ramp(&window.memory, world_rank == TARGET, world_rank == TARGET);
    buffer_free(&sent[0]);
    buffer_free(&sent[1]);
    window_free(&window);
    MPI_Win_free(&shared);
}

/* Each Put follows the work before it, and none waits for a kernel that comes after the last. */
static void between_kernels(void)
{
    hold_t *earlier = hold_new(), *later = hold_new();
    window_t window = window_new(2);
    buffer_t sent = ramp_new(MEMORY_DEVICE, 2, 1, 0);
    MPI_Win_lock_all(0, window.win);
    if (world_rank == 0) {
        MPI_Put(WORD(sent, 0), AT(0), window.win);
        hold_briefly(earlier, NULL);
        CU(cuMemsetD32Async(device_address(sent.data + 4), 2, 1, NULL));
        MPI_Put(WORD(sent, 1), AT(1), window.win);
        hold_start(later, NULL);
        MPI_Win_flush(TARGET, window.win);
        hold_release(later);
        hold_release(earlier);
    }
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(WORLD);
    buffer_check_ramp(&window.memory, world_rank == TARGET, world_rank == TARGET);
    hold_free(earlier);
    hold_free(later);
    buffer_free(&sent);
    window_free(&window);
}

/* The copies that would share a kernel end although none can start, on either side. */
static void beside_the_whole_gpu(void)
{
    enum {
        WORDS = 200
    };
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    window_t window = window_new(2L * WORDS);
    buffer_t own = ramp_new(MEMORY_DEVICE, WORDS, 1, 1);
    buffer_t zeros = ramp_new(MEMORY_DEVICE, WORDS, 1, 1);
    bool holds = world_rank == (option_number("target-holds", 0) ? TARGET : 0);
    load_kernels(&window);
    if (holds) {
        hold_whole_gpu(hold, stream);
    }
    MPI_Win_fence(0, window.win);
    for (int step = 0; step < 3; step++) {
        for (int i = 0; world_rank == 0 && i < WORDS; i++) {
            if (step == 0) {
                MPI_Put(WORD(own, i), AT(i), window.win);
                MPI_Get(WORD(zeros, i), AT(WORDS + i), window.win);
            } else if (step == 1) {
                MPI_Accumulate(WORD(own, i), AT(i), MPI_SUM, window.win);
            } else {
                MPI_Get(WORD(own, i), AT(i), window.win);
            }
        }
        MPI_Win_fence(0, window.win);
    }
    if (holds) {
        hold_release(hold);
    }
    MPI_Barrier(WORLD);
    uint32_t factor = world_rank == 0 ? 2 : 1;
    buffer_check_ramp(&own, factor, factor);
    buffer_check_ramp(&zeros, world_rank != 0, world_rank != 0);
    buffer_free(&zeros);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
    buffer_free(&own);
    window_free(&window);
}

/* All ranks, the target too, draw from one counter. Each gets rising values, and no two the same.
 */
static void rounds_are_atomic(void)
{
    window_t window = window_new(1);
    buffer_t one = ramp_new(MEMORY_DEVICE, 1, 1, 0);
    buffer_t drawn = buffer_new(MEMORY_HOST, 4L * MANY);
    const uint32_t *values = (const uint32_t *)drawn.data;
    int total = MANY * world_size;
    int *times = test_allocate((size_t)total, sizeof *times);
    MPI_Win_fence(0, window.win);
    for (size_t i = 0; i < MANY; i++) {
        MPI_Fetch_and_op(one.data, drawn.data + 4 * i, MPI_UINT32_T, TARGET, 0, MPI_SUM,
                         window.win);
    }
    MPI_Win_fence(0, window.win);
    for (int i = 0; i < MANY; i++) {
        CHECK(values[i] < (uint32_t)total && (i == 0 || values[i] > values[i - 1]),
              "draw %d gave %u", i, values[i]);
        times[values[i]]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, total, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < total; i++) {
        CHECK(times[i] == 1, "%d was drawn %d times", i, times[i]);
    }
    free(times);
    buffer_free(&drawn);
    buffer_free(&one);
    window_free(&window);
}

typedef struct {
    MPI_Win win;
    int first; /* of the words that are its own; word 0 is everyone's */
} worker_t;

enum {
    THREADS = 3,
    WORDS_OF_THREAD = 200
};

static void *access_from_thread(void *argument)
{
    const worker_t *worker = argument;
    gpu_start();
    buffer_t sent = ramp_new(MEMORY_DEVICE, WORDS_OF_THREAD, (uint32_t)worker->first, 1);
    buffer_t fetched = ramp_new(MEMORY_DEVICE, WORDS_OF_THREAD, 0, 0);
    const uint32_t one = 1;
    MPI_Request requests[WORDS_OF_THREAD];
    for (int i = 0; i < WORDS_OF_THREAD; i++) {
        MPI_Put(WORD(sent, i), AT(worker->first + i), worker->win);
        MPI_Accumulate(&one, 1, MPI_UINT32_T, AT(0), MPI_SUM, worker->win);
        if (i % 16 == 0) {
            MPI_Win_flush_local(TARGET, worker->win);
        }
    }
    MPI_Win_flush(TARGET, worker->win);
    for (int i = 0; i < WORDS_OF_THREAD; i++) {
        MPI_Rget(WORD(fetched, i), AT(worker->first + i), worker->win, &requests[i]);
    }
    for (int i = 0; i < WORDS_OF_THREAD; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    buffer_check_ramp(&fetched, (uint32_t)worker->first, 1);
    buffer_free(&fetched);
    buffer_free(&sent);
    return NULL;
}

static void threads_share_batches(void)
{
    window_t window = window_new(1 + THREADS * WORDS_OF_THREAD);
    pthread_t threads[THREADS];
    worker_t workers[THREADS];
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; world_rank == 0 && i < THREADS; i++) {
        workers[i] = (worker_t){window.win, 1 + i * WORDS_OF_THREAD};
        pthread_create(&threads[i], NULL, access_from_thread, &workers[i]);
    }
    for (int i = 0; world_rank == 0 && i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(WORLD);
    uint32_t sum = 0;
    buffer_read(&window.memory, 0, &sum, sizeof sum);
    CHECK(world_rank != TARGET || sum == THREADS * WORDS_OF_THREAD, "the sum is %u", sum);
    window_free(&window);
}

/*
 * Accesses of odd sizes, of which no two adjoin. The origin changes its buffer once they are
 * locally complete, so a batch that the target declines cannot be read from there again. The target
 * is busy in the first step, which must not keep later ones from scratch.
 */
static void data_goes_by_scratch(void)
{
    enum {
        ACCESSES = 40,
        WORDS = 4001,
        PITCH = 4004
    };
    window_t window = window_new((size_t)ACCESSES * PITCH);
    buffer_t own = ramp_new(MEMORY_POOL, (size_t)ACCESSES * PITCH, 0, 0);
    uint32_t *expected = test_allocate((size_t)ACCESSES * PITCH, 4);
    size_t direct = 0;
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    for (uint32_t step = 0; step < 4; step++) {
        if (step == 0 && world_rank == TARGET) {
            hold_start(hold, stream);
        }
        MPI_Barrier(WORLD);
        direct = plugin_level("osc_cuda_direct_calls");
        for (uint32_t i = 0; i < ACCESSES * PITCH; i++) {
            expected[i] = i % PITCH < WORDS ? step + 3 * i : 0;
        }
        buffer_set_ramp(&own, step, 3);
        MPI_Win_lock_all(0, window.win);
        if (world_rank == 0) {
            for (size_t i = 0; i < (size_t)ACCESSES * PITCH; i += PITCH) {
                MPI_Put(own.data + 4 * i, WORDS, MPI_UINT32_T, TARGET, (MPI_Aint)i, WORDS,
                        MPI_UINT32_T, window.win);
            }
            MPI_Win_flush_local(TARGET, window.win);
            buffer_set_ramp(&own, 0, 0);
            MPI_Win_flush(TARGET, window.win);
            for (size_t i = 0; i < (size_t)ACCESSES * PITCH; i += PITCH) {
                MPI_Get(own.data + 4 * i, WORDS, MPI_UINT32_T, TARGET, (MPI_Aint)i, WORDS,
                        MPI_UINT32_T, window.win);
            }
        }
        MPI_Win_unlock_all(window.win);
        MPI_Barrier(WORLD);
        if (step == 0 && world_rank == TARGET) {
            hold_release(hold);
        }
        if (world_rank == 0 || world_rank == TARGET) {
            check_words(world_rank == 0 ? &own : &window.memory, expected, "the last step");
        }
        MPI_Barrier(WORLD);
    }
    direct = plugin_level("osc_cuda_direct_calls") - direct;
    CHECK(world_rank != 0 || direct == (option_number("declined", 0) ? 0 : 2 * ACCESSES),
          "%zu accesses stayed on the GPU", direct);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
    free(expected);
    buffer_free(&own);
    window_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"many", many_share_messages_and_launches},
        {"scratch", data_goes_by_scratch},
        {"chain", updates_keep_their_order},
        {"types", types_in_a_batch},
        {"errors", errors_go_to_their_access},
        {"download", failed_download},
        {"unflushed", any_call_sends_them},
        {"local", local_flushes_need_no_target},
        {"kernels", between_kernels},
        {"whole-gpu", beside_the_whole_gpu},
        {"counter", rounds_are_atomic},
        {"threads", threads_share_batches},
    };
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
