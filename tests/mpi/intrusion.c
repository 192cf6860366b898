/* Programs that finish on stock Open MPI, and that mappings, set-up or kernels of ours could hang,
 * starve of memory or rob of a capture. CUDA starts after MPI_Init.
 *
 * With --messages the calls are messages. With --late some kernel of ours must stall, and
 * with --stock no counter of ours is read. */
#include "tests/mpi/support/capture.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/own_nccl.h"
#include "tests/mpi/support/sums.h"

#include <stdatomic.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NEXT ((world_rank + 1) % world_size)
#define PREVIOUS ((world_rank + world_size - 1) % world_size)

static CUstream new_stream(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static bool counts(void)
{
    return !option_number("stock", 0);
}

static void communicate(const sum_t *sum)
{
    if (option_number("messages", 0))
        MPI_Sendrecv(sum->send.data, sum->count, MPI_UINT32_T, NEXT, 0, sum->receive.data,
                     sum->count, MPI_UINT32_T, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    else
        sum_call(sum, WORLD);
}

static void check(const sum_t *sum)
{
    if (option_number("messages", 0))
        buffer_check_ramp(&sum->receive, sum->salt + PREVIOUS, PREVIOUS + 1);
    else
        sum_check(sum);
}

static void load(sum_t *sum)
{
    static uint32_t salt;
    sum_load(sum, WORLD, ++salt);
}

static void run(sum_t *sum)
{
    load(sum);
    communicate(sum);
    check(sum);
}

/* On the first 2 MiB of an allocation. */
static void run_within(CUdeviceptr base)
{
    sum_t sum = {.send = {(char *)base, MIB, MEMORY_DEVICE, NULL},
                 .receive = {(char *)base + MIB, MIB, MEMORY_DEVICE, NULL},
                 .count = MIB / sizeof(uint32_t)};
    run(&sum);
}

static CUdeviceptr allocate(size_t bytes)
{
    CUdeviceptr base;
    CU(cuMemAlloc(&base, bytes));
    return base;
}

static size_t free_bytes(void)
{
    size_t left, total;
    MPI_Barrier(WORLD);
    CU(cuMemGetInfo(&left, &total));
    MPI_Barrier(WORLD);
    return left;
}

/* Two streams of kernels that overlap, so that the context is never idle by itself. */
typedef struct {
    hold_t *holds[2];
    CUstream streams[2];
    CUcontext context;
    atomic_bool stops;
    pthread_t thread;
} relay_race_t;

static void set_word(CUdeviceptr word)
{
    *(atomic_uint *)word = 1;
}

static void *end_kernels(void *argument)
{
    relay_race_t *race = argument;
    for (unsigned turn = 0; !race->stops; turn++) {
        usleep(2000);
        set_word(hold_release_word(race->holds[turn % 2]));
    }
    return NULL;
}

static void keep_busy_until(relay_race_t *race, MPI_Request *request)
{
    race->stops = false;
    CHECK(pthread_create(&race->thread, NULL, end_kernels, race) == 0, "no thread");
    for (int done = 0, turn = 0; !done; turn ^= 1) {
        CU(cuStreamSynchronize(race->streams[turn]));
        hold_launch(race->holds[turn], race->streams[turn]);
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
    CU(cuCtxSynchronize());
    race->stops = true;
    pthread_join(race->thread, NULL);
}

/* Each kernel ends only by a copy that is queued a little later. */
static void run_kernels_that_await_copies(hold_t *hold, const CUstream *streams, CUdeviceptr one,
                                          MPI_Request *request)
{
    for (int done = 0; !done;) {
        for (int i = 0; i < 20; i++) {
            hold_launch(hold, streams[0]);
            for (double end = MPI_Wtime() + 50e-6; MPI_Wtime() < end;) {
            }
            CU(cuMemcpyAsync(hold_release_word(hold), one, sizeof(uint32_t), streams[1]));
            CU(cuStreamSynchronize(streams[0]));
            CU(cuStreamSynchronize(streams[1]));
        }
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
}

enum {
    PEERS_IDLE,
    PEERS_RUN_A_KERNEL,
    PEERS_NEVER_IDLE,
    PEERS_AWAIT_COPIES,
    PEERS_CAPTURE,
    PEER_MOODS
};

/* The last rank frees and allocates again, while the others are as `mood` says. */
static void reallocate_beside_peers(size_t bytes, int mood, relay_race_t *race, CUdeviceptr one)
{
    bool is_owner = world_rank == world_size - 1;
    CUdeviceptr base = allocate(is_owner ? bytes : 2 * MIB);
    MPI_Request finished;
    capture_t capture;
    run_within(base);
    if (!is_owner && mood == PEERS_RUN_A_KERNEL)
        hold_briefly(race->holds[0], race->streams[0]);
    if (!is_owner && mood == PEERS_CAPTURE)
        other_capture_begin(&capture, race->streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL);
    MPI_Barrier(WORLD);
    if (is_owner) {
        usleep(5000);
        CU(cuMemFree(base));
        base = allocate(bytes);
        usleep(5000);
    }
    MPI_Ibarrier(WORLD, &finished);
    if (!is_owner && mood == PEERS_NEVER_IDLE)
        keep_busy_until(race, &finished);
    if (!is_owner && mood == PEERS_AWAIT_COPIES)
        run_kernels_that_await_copies(race->holds[0], race->streams, one, &finished);
    MPI_Wait(&finished, MPI_STATUS_IGNORE);
    if (!is_owner && mood == PEERS_RUN_A_KERNEL)
        hold_release(race->holds[0]);
    if (!is_owner && mood == PEERS_CAPTURE)
        other_capture_end(&capture);
    run_within(base);
    MPI_Barrier(WORLD);
    CU(cuMemFree(base));
}

static void reallocate_in_moods(bool fills_card, int first, int last, int rounds)
{
    relay_race_t race = {{hold_new(), hold_new()}, .streams = {new_stream(), new_stream()}};
    buffer_t one = buffer_new(MEMORY_DEVICE, sizeof(uint32_t));
    buffer_set_ramp(&one, 1, 0);
    size_t bytes = fills_card ? free_bytes() / 5 * 3 : 4 * MIB;
    for (int round = 0; round < rounds; round++) {
        for (int mood = first; mood <= last; mood++) {
            test_note("round %d, mood %d", round, mood);
            reallocate_beside_peers(bytes, mood, &race, device_address(one.data));
        }
    }
    buffer_free(&one);
    hold_free(race.holds[0]);
    hold_free(race.holds[1]);
}

/* The card cannot hold two such buffers. */
static void reallocate_most_of_the_card(void)
{
    reallocate_in_moods(true, PEERS_IDLE, PEER_MOODS - 1, (int)option_number("rounds", 2));
}

static void free_beside_awaited_copies(void)
{
    reallocate_in_moods(false, PEERS_AWAIT_COPIES, PEERS_AWAIT_COPIES,
                        (int)option_number("rounds", 12));
}

/* All of a peer's arena stays mapped, however large it is. */
static void arenas(void)
{
    size_t bytes = free_bytes() / 10 * 9 / (size_t)world_size;
    CUdeviceptr base = allocate(bytes);
    for (int call = 0; call < 4; call++)
        run_within(base + (size_t)call * 2 * MIB);
    unsigned long mapped = counts() ? plugin_level("mapped_bytes") : 0;
    MPI_Allreduce(MPI_IN_PLACE, &mapped, 1, MPI_UNSIGNED_LONG, MPI_MAX, WORLD);
    CHECK(!counts() || mapped >= (size_t)(world_size - 1) * (bytes - 2 * MIB),
          "only %lu bytes stay mapped", mapped);
    CU(cuMemFree(base));
}

/* Under MPS, only the first such kernel of the card runs, so --holder=R gives one rank alone one.
 */
static void beside_whole_gpu(bool is_first_call)
{
    const size_t sizes[] = {8, 64 * KIB, 3 * MIB};
    const memory_t kinds[] = {MEMORY_DEVICE, MEMORY_POOL};
    sum_t sums[LENGTH(sizes) * LENGTH(kinds)];
    hold_t *hold = hold_new();
    CUstream stream = new_stream();
    bool holds = option_number("holder", world_rank) == world_rank;
    for (int i = 0; i < LENGTH(sums); i++) {
        sums[i] = sum_new(kinds[i / LENGTH(sizes)], sizes[i % LENGTH(sizes)]);
        for (int warm = 0; !is_first_call && warm < 20; warm++)
            run(&sums[i]);
    }
    for (int round = 0; round < 2; round++) {
        size_t before = counts() ? plugin_level("late_launches") : 0;
        MPI_Barrier(WORLD);
        if (holds)
            hold_whole_gpu(hold, stream);
        MPI_Barrier(WORLD);
        for (int i = 0; i < 2 * LENGTH(sums); i++) {
            test_note("round %d, call %d", round, i);
            run(&sums[i % LENGTH(sums)]);
        }
        MPI_Barrier(WORLD);
        unsigned long late = counts() ? plugin_level("late_launches") - before : 0;
        MPI_Allreduce(MPI_IN_PLACE, &late, 1, MPI_UNSIGNED_LONG, MPI_SUM, WORLD);
        CHECK(late > 0 || !option_number("late", 0),
              "no kernel was held up, so this showed nothing");
        if (holds)
            hold_release(hold); /* The kernels that were withdrawn run now, and must leave the
                                   buffers alone. */
        for (int i = 0; i < LENGTH(sums); i++)
            buffer_set_ramp(&sums[i].receive, 7, 0);
        CU(cuCtxSynchronize());
        MPI_Barrier(WORLD);
        for (int i = 0; i < LENGTH(sums); i++)
            buffer_check_ramp(&sums[i].receive, 7, 0);
        for (int i = 0; i < LENGTH(sums); i++)
            run(&sums[i]);
    }
    for (int i = 0; i < LENGTH(sums); i++)
        sum_free(&sums[i]);
    hold_free(hold);
}

static void first_call_beside_whole_gpu(void)
{
    beside_whole_gpu(true);
}

static void whole_gpu(void)
{
    beside_whole_gpu(false);
}

static void *end_kernel_soon(void *hold)
{
    usleep(20000);
    set_word(hold_release_word(hold));
    return NULL;
}

/* The holder takes the GPU while the kernel of rank 0's Put is queued behind the program's own. */
static void whole_gpu_during_call(void)
{
    buffer_t exposed = buffer_new(MEMORY_DEVICE, 4 * KIB), own = buffer_new(MEMORY_DEVICE, 4 * KIB);
    hold_t *first = hold_new(), *whole = hold_new();
    CUstream stream = new_stream();
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win window;
    pthread_t thread;
    int done = 0;
    buffer_set_ramp(&own, 0, 0);
    MPI_Win_create(exposed.data, 4 * KIB, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Put(own.data, 4 * KIB, MPI_BYTE, NEXT, 0, 4 * KIB, MPI_BYTE, window);
    MPI_Win_flush_all(window);
    buffer_set_ramp(&own, 1, 1);
    MPI_Barrier(WORLD);
    if (world_rank == 0) {
        hold_launch(first, CU_STREAM_LEGACY);
        MPI_Rput(own.data, 4 * KIB, MPI_BYTE, 1, 0, 4 * KIB, MPI_BYTE, window, &request);
    }
    for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    pthread_create(&thread, NULL, end_kernel_soon, first);
    if (option_number("holder", 0) == world_rank)
        hold_launch_on_whole_gpu(whole, stream);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    pthread_join(thread, NULL);
    set_word(hold_release_word(whole));
    CU(cuCtxSynchronize());
    buffer_check_ramp(&exposed, world_rank == 1, world_rank == 1);
    MPI_Win_free(&window);
    buffer_free(&exposed);
    buffer_free(&own);
    hold_free(first);
    hold_free(whole);
}

/* Accumulates must happen once: by the kernel or by the host, and never by both. */
static void window_beside_whole_gpu(void)
{
    enum {
        WORDS = 4096,
        TIMES = 5
    };
    hold_t *hold = hold_new();
    CUstream stream = new_stream();
    buffer_t exposed = buffer_new(MEMORY_DEVICE, WORDS * sizeof(uint32_t));
    buffer_t own = buffer_new(MEMORY_DEVICE, exposed.bytes);
    bool holds = option_number("holder", world_rank) == world_rank;
    MPI_Win window;
    buffer_set_ramp(&exposed, 0, 0);
    buffer_set_ramp(&own, 1, 1);
    MPI_Win_create(exposed.data, (MPI_Aint)exposed.bytes, 4, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(own.data, WORDS, MPI_UINT32_T, NEXT, 0, WORDS, MPI_UINT32_T, window);
    MPI_Win_fence(0, window);
    if (holds)
        hold_whole_gpu(hold, stream);
    MPI_Barrier(WORLD);
    for (int i = 1; i < TIMES; i++) {
        MPI_Accumulate(own.data, WORDS, MPI_UINT32_T, NEXT, 0, WORDS, MPI_UINT32_T, MPI_SUM,
                       window);
        MPI_Win_fence(0, window);
    }
    MPI_Get(own.data, WORDS, MPI_UINT32_T, NEXT, 0, WORDS, MPI_UINT32_T, window);
    MPI_Win_fence(0, window);
    MPI_Reduce_local(exposed.data, own.data, WORDS, MPI_UINT32_T, MPI_SUM);
    MPI_Barrier(WORLD);
    if (holds)
        hold_release(hold);
    MPI_Win_free(&window);
    CU(cuCtxSynchronize());
    buffer_check_ramp(&exposed, TIMES, TIMES);
    buffer_check_ramp(&own, 2 * TIMES, 2 * TIMES);
    buffer_free(&exposed);
    buffer_free(&own);
    hold_free(hold);
}

static void run_beside_capture(sum_t *sum, CUstream stream)
{
    capture_t capture;
    load(sum);
    other_capture_begin(&capture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    MPI_Barrier(WORLD);
    communicate(sum);
    other_capture_end(&capture);
    check(sum);
}

/* The first call on device memory, and then calls on buffers that have just been reallocated. */
static void captures(void)
{
    CUstream stream = new_stream();
    for (int round = 0; round < 6; round++) {
        test_note("round %d", round);
        sum_t sum = sum_new(round == 1 ? MEMORY_POOL : MEMORY_DEVICE, 2 * MIB);
        run_beside_capture(&sum, stream);
        run(&sum);
        run_beside_capture(&sum, stream);
        sum_free(&sum);
    }
}

/* Rank 0's kernel keeps it from unmapping, so each new buffer has the address of a mapped one. */
static void fresh_buffers_beside_kernel(void)
{
    enum {
        ROUNDS = 8
    };
    hold_t *hold = hold_new();
    sum_t sum = sum_new(MEMORY_DEVICE, MIB);
    run(&sum);
    size_t direct = counts() ? plugin_level("direct_calls") : 0;
    if (world_rank == 0)
        hold_start(hold, new_stream());
    MPI_Barrier(WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        if (world_rank != 0) {
            sum_free(&sum);
            sum = sum_new(MEMORY_DEVICE, MIB);
        }
        run(&sum);
    }
    if (world_rank == 0)
        hold_release(hold);
    /* Open MPI 4.1 has no counters for sends. */
    CHECK(!counts() || !option_number("messages", 0) || OMPI_MAJOR_VERSION < 5 ||
              plugin_level("direct_calls") == direct + ROUNDS,
          "messages went through the host");
    sum_free(&sum);
    hold_free(hold);
}

/* Another thread launches kernels that await copies, while this one's calls load and unmap. */
typedef struct {
    hold_t *hold;
    CUcontext context;
    CUstream streams[2];
    CUdeviceptr one;
    atomic_bool stops;
} launching_t;

static void *launch_until_stopped(void *argument)
{
    launching_t *self = argument;
    CU(cuCtxSetCurrent(self->context));
    for (unsigned turn = 0; !self->stops; turn++) {
        hold_launch(self->hold, self->streams[0]);
        usleep(50);
        CU(cuMemcpyAsync(hold_release_word(self->hold), self->one, sizeof(uint32_t),
                         self->streams[1]));
        CU(cuStreamSynchronize(self->streams[0]));
        CU(cuStreamSynchronize(self->streams[1]));
        usleep(turn % 4 * 100);
    }
    return NULL;
}

static void another_thread_launches(void)
{
    buffer_t one = buffer_new(MEMORY_DEVICE, sizeof(uint32_t));
    launching_t launching = {
        hold_new(), NULL, {new_stream(), new_stream()}, device_address(one.data), false};
    sum_t sum = sum_new(MEMORY_DEVICE, 2 * MIB);
    pthread_t thread = 0;
    buffer_set_ramp(&one, 1, 0);
    CU(cuCtxGetCurrent(&launching.context));
    if (world_rank == 0)
        CHECK(pthread_create(&thread, NULL, launch_until_stopped, &launching) == 0, "no thread");
    for (int round = 0; round < option_number("rounds", 30); round++) {
        run(&sum);
        if (world_rank != 0) {
            sum_free(&sum);
            sum = sum_new(MEMORY_DEVICE, 2 * MIB);
        }
    }
    launching.stops = true;
    if (world_rank == 0)
        pthread_join(thread, NULL);
    sum_free(&sum);
    buffer_free(&one);
    hold_free(launching.hold);
}

/* The kernel comes at a different moment of NCCL's start in each job, by --delay-us. */
static void kernel_while_nccl_starts(void)
{
    hold_t *hold = hold_new();
    CUstream stream = new_stream();
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    MPI_Request request;
    load(&sum);
    sum_start(&sum, WORLD, &request);
    int done = 0;
    for (double end = MPI_Wtime() + 1e-6 * (double)option_number("delay-us", 0);
         !done && MPI_Wtime() < end;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    hold_start(hold, stream);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    hold_release(hold);
    sum_check(&sum);
    routes_t before = routes_now();
    sum_run(&sum, WORLD, 99);
    CHECK_ROUTE(before, expected_route(), 1);
    sum_free(&sum);
    hold_free(hold);
}

/* With --loaded, NCCL is there from the start, as in a program that links it. With --started, the
 * program starts it before its first request, and not while that is open. */
static void own_nccl(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    if (option_number("loaded", 0))
        own_nccl_load();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    sum_run(&sum, comm, 0);
    MPI_Bcast(sum.send.data, sum.count, MPI_UINT32_T, 0, comm);
    own_nccl_share_id();
    if (option_number("started", 0))
        own_nccl_sum();
    for (int round = 0; round < 40; round++) {
        MPI_Request request;
        test_note("round %d", round);
        buffer_set_ramp(&sum.send, world_rank == 0 ? (uint32_t)round : 0, world_rank == 0);
        usleep((useconds_t)((round + world_rank) % 3 * 300));
        MPI_Ibcast(sum.send.data, sum.count, MPI_UINT32_T, 0, comm, &request);
        /* This rank gets as far with the request as it can alone. */
        for (int i = 0, done = 0; world_rank != 0 && i < 100; i++, usleep(20))
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        own_nccl_sum();
        own_nccl_sum();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        buffer_check_ramp(&sum.send, (uint32_t)round, 1);
    }
    routes_t before = counts() ? routes_now() : (routes_t){0};
    sum_run(&sum, comm, 1);
    if (counts())
        CHECK_ROUTE(before, expected_route(), 1);
    own_nccl_stop();
    MPI_Comm_free(&comm);
    sum_free(&sum);
}

/* Nothing ends the kernel before MPI_Finalize has returned. */
static hold_t *last_hold;

static void kernel_outlasts_mpi(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * MIB);
    run(&sum);
    last_hold = hold_new();
    hold_start(last_hold, new_stream());
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"reallocate-most-of-the-card", reallocate_most_of_the_card},
        {"free-beside-awaited-copies", free_beside_awaited_copies},
        {"arenas", arenas},
        {"first-call-beside-whole-gpu", first_call_beside_whole_gpu},
        {"whole-gpu", whole_gpu},
        {"whole-gpu-during-call", whole_gpu_during_call},
        {"window-beside-whole-gpu", window_beside_whole_gpu},
        {"captures", captures},
        {"fresh-buffers-beside-kernel", fresh_buffers_beside_kernel},
        {"another-thread-launches", another_thread_launches},
        {"kernel-while-nccl-starts", kernel_while_nccl_starts},
        {"own-nccl", own_nccl},
        {"kernel-outlasts-mpi", kernel_outlasts_mpi}};
    int status = test_main_mpi_first(argc, argv, cases, LENGTH(cases));
    if (last_hold != NULL)
        hold_release(last_hold);
    return status;
}
