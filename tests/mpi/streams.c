/* Calls wait for the application's work that the settings name, and for no other; they never hold
 * up its launches or spoil its captures. With --messages they are messages, not collectives. */
#include "tests/mpi/support/capture.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/call.h"

#include <unistd.h>

#define BYTES (256 * KIB)
#define WORDS ((int)(BYTES / sizeof(uint32_t)))

static hold_t *hold;
static CUstream blocking, non_blocking, spare;
static bool messages;

static int previous_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

/* The first words go in an eager message, and the rest by rendezvous. */
static void pass_on(const sum_t *sum)
{
    const int starts[] = {0, 8, sum->count};
    for (int i = 0; i < 2; i++) {
        size_t offset = (size_t)starts[i] * sizeof(uint32_t);
        int count = starts[i + 1] - starts[i];
        MPI_Sendrecv(sum->send.data + offset, count, MPI_UINT32_T, (world_rank + 1) % world_size, 0,
                     sum->receive.data + offset, count, MPI_UINT32_T, previous_rank(), 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void communicate(const sum_t *sum, bool nonblocking)
{
    MPI_Request request;
    if (messages) {
        pass_on(sum);
    } else if (nonblocking) {
        sum_start(sum, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        sum_call(sum, MPI_COMM_WORLD);
    }
}

static void check(const sum_t *sum)
{
    uint32_t sender = (uint32_t)previous_rank();
    if (messages)
        buffer_check_ramp(&sum->receive, sum->salt + sender, sender + 1);
    else
        sum_check(sum);
}

static sum_t loaded(memory_t kind, size_t bytes)
{
    static uint32_t salt;
    sum_t sum = sum_new(kind, bytes);
    if (option_number("repeats", 0))
        sum_repeat(&sum, MPI_COMM_WORLD);
    sum_load(&sum, MPI_COMM_WORLD, ++salt);
    return sum;
}

static void check_and_free(sum_t *sum)
{
    check(sum);
    sum_free(sum);
}

static routes_t routes(void)
{
    return messages ? (routes_t){0} : routes_now();
}

#define EXPECT(before, route, calls) (messages ? (void)0 : CHECK_ROUTE(before, route, calls))

/* Swaps the first two words of every four, and so needs a table. It is freed after the call. */
static void broadcast_typed(const buffer_t *buffer)
{
    MPI_Datatype type;
    MPI_Type_indexed(3, (int[]){1, 1, 2}, (int[]){1, 0, 2}, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(buffer->data, (int)(buffer->bytes / 16), type, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
}

static buffer_t ramp_at_root(size_t bytes)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, bytes);
    buffer_set_ramp(&buffer, 0, world_rank == 0 ? 3 : 0);
    return buffer;
}

static void check_ramp_and_free(buffer_t *buffer, uint32_t step)
{
    buffer_check_ramp(buffer, 0, step);
    buffer_free(buffer);
}

/* Needs --unprimed. Staging then is not for good, not even for a persistent request. */
static void first_calls(void)
{
    sum_t plain = loaded(MEMORY_DEVICE, AGREED_BYTES), kept = loaded(MEMORY_DEVICE, BYTES);
    buffer_t typed = ramp_at_root(64);
    buffer_t local[] = {ramp_at_root(BYTES), ramp_at_root(BYTES)};
    MPI_Request request;
    hold_start(hold, non_blocking);
    routes_t before = routes_now();
    sum_call(&plain, MPI_COMM_WORLD);
    broadcast_typed(&typed);
    MPI_Reduce_local(local[0].data, local[1].data, WORDS, MPI_UINT32_T, MPI_SUM);
    PERSISTENT(Allreduce)
    (kept.send.data, kept.receive.data, kept.count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD,
     MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ROUTE(before, "staged", 4);
    hold_release(hold);
    sum_check(&plain);
    sum_check(&kept);
    check_ramp_and_free(&typed, 3);
    check_ramp_and_free(&local[1], world_rank == 0 ? 6 : 0);
    buffer_free(&local[0]);

    before = routes_now();
    sum_run(&plain, MPI_COMM_WORLD, 7);
    sum_load(&kept, MPI_COMM_WORLD, 8);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ROUTE(before, expected_route(), 2);
    MPI_Request_free(&request);
    check_and_free(&plain);
    check_and_free(&kept);
}

/* Earlier cases have freed buffers. Mapping a new one unmaps those, while the context is idle. */
static sum_t warmed_up(void)
{
    sum_t sum = loaded(MEMORY_DEVICE, AGREED_BYTES);
    communicate(&sum, false);
    return sum;
}

static void beside_kernels(void)
{
    const CUstream streams[] = {non_blocking, blocking, CU_STREAM_PER_THREAD};
    sum_t warm = warmed_up(), sums[2 * LENGTH(streams)];
    for (int i = 0; i < LENGTH(sums); i++)
        sums[i] = loaded(i == 2 ? MEMORY_POOL : MEMORY_DEVICE, BYTES);
    routes_t before = routes();
    for (int i = 0; i < LENGTH(sums); i++) {
        test_note("beside stream %d", i / 2);
        hold_start(hold, streams[i / 2]);
        communicate(&sums[i], i % 2 == 1);
        hold_release(hold);
    }
    EXPECT(before, expected_route(), LENGTH(sums));
    for (int i = 0; i < LENGTH(sums); i++)
        check_and_free(&sums[i]);
    check_and_free(&warm);
}

/* A kernel of ours that has not run before, a table, scratch, and more graphs than are kept. */
static void new_work(void)
{
    enum {
        PIECES = 70,
        PIECE_BYTES = 64,
        CALLS = 18 /* on each piece, so that it gets a graph */
    };
    sum_t warm = warmed_up();
    buffer_t typed = ramp_at_root(BYTES), pieces = ramp_at_root((size_t)PIECES * PIECE_BYTES);
    hold_start(hold, non_blocking);
    routes_t before = routes_now();
    broadcast_typed(&typed);
    for (size_t i = 0; i < (size_t)CALLS * PIECES; i++)
        MPI_Allreduce(MPI_IN_PLACE, pieces.data + i / CALLS * PIECE_BYTES, PIECE_BYTES / 4,
                      MPI_UINT32_T, i / CALLS % 2 ? MPI_BOR : MPI_MAX, MPI_COMM_WORLD);
    CHECK_ROUTE(before, expected_route(), 1 + CALLS * PIECES);
    hold_release(hold);
    check_ramp_and_free(&typed, 3);
    check_ramp_and_free(&pieces, 3);
    check_and_free(&warm);
}

/* The thread that unmaps looks ten times a second while the context is busy. */
static void let_reaper_run(void)
{
    usleep(300000);
}

/* Even ranks map their neighbours' buffers. Returns what this rank maps before the free. */
static size_t free_beside_kernel(sum_t *sum)
{
    sum_run(sum, MPI_COMM_WORLD, 1);
    size_t mapped = plugin_level("mapped_bytes");
    CHECK(world_rank > 0 || mapped > 0, "rank 0 maps nothing, so this would show nothing");
    if (world_rank % 2 == 0)
        hold_start(hold, non_blocking);
    MPI_Barrier(world->reference);
    if (world_rank % 2 == 1)
        sum_free(sum);
    MPI_Barrier(world->reference);
    return mapped;
}

static void expect_unmapping(size_t mapped, const sum_t *meanwhile)
{
    for (int tries = 0, waiting = 1; waiting; tries++) {
        CHECK(tries < 200, "freed memory stays mapped");
        if (meanwhile)
            sum_call(meanwhile, MPI_COMM_WORLD);
        usleep(50000);
        waiting = world_rank == 0 && plugin_level("mapped_bytes") >= mapped;
        MPI_Bcast(&waiting, 1, MPI_INT, 0, world->reference);
    }
}

static void peer_frees(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * MIB), small = sum_new(MEMORY_DEVICE, BYTES);
    sum_run(&small, MPI_COMM_WORLD, 1);
    size_t mapped = free_beside_kernel(&sum);
    let_reaper_run();
    let_reaper_run();
    CU(cuMemsetD8Async(device_address(small.receive.data), 0, BYTES, spare));
    CU(cuStreamSynchronize(spare));
    routes_t before = routes_now();
    sum_run(&small, MPI_COMM_WORLD, 2);
    CHECK_ROUTE(before, expected_route(), 1);
    /* Probably at the old address. */
    if (world_rank % 2 == 1)
        sum = sum_new(MEMORY_DEVICE, 4 * MIB);
    sum_run(&sum, MPI_COMM_WORLD, 3);
    if (world_rank % 2 == 0)
        hold_release(hold);
    expect_unmapping(mapped, NULL);
    before = routes_now();
    sum_run(&sum, MPI_COMM_WORLD, 4);
    CHECK_ROUTE(before, expected_route(), 1);
    sum_free(&sum);
    sum_free(&small);
}

static void busy_again_and_again(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * MIB), small = sum_new(MEMORY_DEVICE, BYTES);
    hold_t *holds[] = {hold, hold_new()};
    sum_run(&small, MPI_COMM_WORLD, 1);
    size_t mapped = free_beside_kernel(&sum);
    for (int i = 1; world_rank % 2 == 0 && i <= 7; i++) {
        let_reaper_run();
        if (i < 7)
            hold_start(holds[i % 2], i % 2 ? spare : non_blocking);
        hold_release(holds[(i - 1) % 2]);
    }
    expect_unmapping(mapped, &small);
    sum_free(&sum);
    sum_free(&small);
    hold_free(holds[1]);
}

/* Enough calls for graphs to be used. */
static void communicate_beside_capture(CUstream stream, const char *route)
{
    capture_t capture;
    sum_t sum = stream == non_blocking ? warmed_up() : loaded(MEMORY_DEVICE, AGREED_BYTES);
    sum_load(&sum, MPI_COMM_WORLD, 5);
    routes_t before = routes();
    other_capture_begin(&capture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < 4; i++)
        communicate(&sum, i % 2 == 1);
    other_capture_end(&capture);
    EXPECT(before, route, 4);
    check_and_free(&sum);
}

/* Needs --unprimed. */
static void first_capture(void)
{
    communicate_beside_capture(blocking, "staged");
}

static void captures(void)
{
    communicate_beside_capture(non_blocking, expected_route());
    communicate_beside_capture(blocking, "any");
}

static void peer_frees_during_capture(void)
{
    capture_t capture;
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * MIB);
    sum_run(&sum, MPI_COMM_WORLD, 1);
    size_t mapped = plugin_level("mapped_bytes");
    if (world_rank % 2 == 0)
        other_capture_begin(&capture, non_blocking, CU_STREAM_CAPTURE_MODE_GLOBAL);
    MPI_Barrier(world->reference);
    if (world_rank % 2 == 1)
        sum_free(&sum);
    expect_unmapping(mapped, NULL);
    if (world_rank % 2 == 0)
        other_capture_end(&capture);
    sum_free(&sum);
}

/* The input reaches the send buffer only after the held kernel. */
static void follow(CUstream stream, sum_t *sum, bool nonblocking)
{
    buffer_t input = buffer_new(MEMORY_DEVICE, sum->send.bytes);
    CUdeviceptr send = device_address(sum->send.data), kept = device_address(input.data);
    CU(cuMemcpy(kept, send, input.bytes));
    buffer_set_ramp(&sum->send, 0, 0);
    routes_t before = routes();
    hold_briefly(hold, stream);
    CU(cuMemcpyAsync(send, kept, input.bytes, stream));
    communicate(sum, nonblocking);
    hold_release(hold);
    EXPECT(before, expected_route(), 1);
    check_and_free(sum);
    buffer_free(&input);
}

static void follow_in_both_forms(CUstream stream)
{
    for (int i = 0; i < 2; i++) {
        sum_t sum = loaded(MEMORY_DEVICE, AGREED_BYTES);
        follow(stream, &sum, i == 0);
    }
}

static void follows_legacy(void)
{
    follow_in_both_forms(CU_STREAM_LEGACY);
}

/* Needs accelerator_cuda_wait_for=context. */
static void follows_context(void)
{
    follow_in_both_forms(non_blocking);
    follow_in_both_forms(blocking);
}

/* Needs accelerator_cuda_wait_for=none. */
static void follows_nothing(void)
{
    sum_t sum = loaded(MEMORY_DEVICE, BYTES);
    hold_start(hold, CU_STREAM_LEGACY);
    communicate(&sum, false);
    communicate(&sum, true);
    hold_release(hold);
    check_and_free(&sum);
}

/* It is allocated on device 0, or in a context of its own, before the rank selects its device. */
static void managed_elsewhere(void)
{
    CUcontext created = NULL;
    if (gpu_device() == 0)
        created = gpu_create_context();
    else
        gpu_use(0);
    sum_t sum = sum_new(MEMORY_MANAGED, AGREED_BYTES);
    gpu_use(gpu_device());
    /* Set-up might wait for the kernel by accident. */
    sum_run(&sum, MPI_COMM_WORLD, 1);
    sum_load(&sum, MPI_COMM_WORLD, 2);
    follow(CU_STREAM_LEGACY, &sum, false);
    if (created)
        CU(cuCtxDestroy(created));
}

static void call_in_host_function(void *comm)
{
    const int none[MOST_PEERS] = {0};
    int total = 1;
    MPI_Alltoallv(NULL, none, none, MPI_INT, &total, none, none, MPI_INT, *(MPI_Comm *)comm);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
    CHECK(total == world_size, "the sum in the host function is %d", total);
}

/* Needs --threads. The calls there also drive the progress of one on device buffers. */
static void host_function(void)
{
    MPI_Comm comms[] = {MPI_COMM_WORLD, world_copy()}, other = world_copy();
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    prime(other);
    for (int i = 0; i < LENGTH(comms); i++) {
        MPI_Request request;
        sum_load(&sum, other, (uint32_t)i);
        sum_start(&sum, other, &request);
        CU(cuLaunchHostFunc(non_blocking, call_in_host_function, &comms[i]));
        CU(cuStreamSynchronize(non_blocking));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_check(&sum);
        sum_once(comms[i], MEMORY_DEVICE, AGREED_BYTES, expected_route());
    }
    sum_free(&sum);
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&other);
}

static void set_up(void)
{
    messages = option_number("messages", 0);
    hold = hold_new();
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CU(cuStreamCreate(&non_blocking, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&spare, CU_STREAM_NON_BLOCKING));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"first-calls", first_calls},
                                        {"first-capture", first_capture},
                                        {"beside-kernels", beside_kernels},
                                        {"new-work", new_work},
                                        {"peer-frees", peer_frees},
                                        {"busy-again-and-again", busy_again_and_again},
                                        {"captures", captures},
                                        {"peer-frees-during-capture", peer_frees_during_capture},
                                        {"follows-legacy", follows_legacy},
                                        {"follows-context", follows_context},
                                        {"follows-nothing", follows_nothing},
                                        {"managed-elsewhere", managed_elsewhere},
                                        {"host-function", host_function}};
    test_setup(argc, argv);
    gpu_start();
    set_up();
    return world_main(argc, argv, cases, LENGTH(cases));
}
