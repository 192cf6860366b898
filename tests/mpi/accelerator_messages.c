/* Point-to-point messages on device buffers, around a ring.
 * --early-ranks=N: only the first N ranks start CUDA before MPI_Init.
 * --ipc=0|1: whether CUDA IPC must have carried messages (checked on the simulated driver).
 * --needs-smcuda: skip in an Open MPI built without CUDA. */
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"

#include <mpi-ext.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Inline, eager, rendezvous, and several fragments. */
static const size_t sizes[] = {4, 3 * KIB, 70 * KIB, MIB + 4 * KIB};

typedef struct {
    buffer_t sent, received;
    int distance, tag;
    uint32_t stamp; /* differs from one message to the next */
} exchange_t;

static int rank_at(int distance)
{
    return (world_rank + world_size + distance) % world_size;
}

static void write_message(exchange_t *exchange)
{
    static uint32_t messages;
    exchange->stamp = ++messages * 1000;
    buffer_set_ramp(&exchange->sent, exchange->stamp + world_rank, 1);
}

static exchange_t prepare(memory_t from, memory_t to, size_t bytes)
{
    exchange_t exchange = {buffer_new(from, bytes), buffer_new(to, bytes), .distance = 1};
    write_message(&exchange);
    test_note("%zu bytes from %s to %s memory", bytes, memory_name(from), memory_name(to));
    return exchange;
}

static void *transfer(void *argument)
{
    const exchange_t *exchange = argument;
    int bytes = (int)exchange->sent.bytes;
    MPI_Sendrecv(exchange->sent.data, bytes, MPI_BYTE, rank_at(exchange->distance), exchange->tag,
                 exchange->received.data, bytes, MPI_BYTE, rank_at(-exchange->distance),
                 exchange->tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void discard(exchange_t *exchange)
{
    buffer_free(&exchange->sent);
    buffer_free(&exchange->received);
}

static void check_received(const exchange_t *exchange)
{
    buffer_check_ramp(&exchange->received, exchange->stamp + rank_at(-exchange->distance), 1);
}

static void exchange_once(memory_t from, memory_t to, size_t bytes, int distance)
{
    exchange_t exchange = prepare(from, to, bytes);
    exchange.distance = distance;
    transfer(&exchange);
    check_received(&exchange);
    discard(&exchange);
}

static void all_kinds_at(int distance)
{
    for (int pair = 0; pair < MEMORY_KINDS * MEMORY_KINDS; pair++) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            exchange_once(pair / MEMORY_KINDS, pair % MEMORY_KINDS, sizes[i], distance);
        }
    }
}

static void all_kinds(void)
{
    all_kinds_at(1);
}

static void to_self(void)
{
    all_kinds_at(0);
}

/* Every other word goes out, and comes back to its place from a contiguous buffer. */
static void derived_types(void)
{
    const int words = 100;
    MPI_Datatype alternate;
    MPI_Type_vector(words, 1, 2, MPI_UINT32_T, &alternate);
    MPI_Type_commit(&alternate);
    buffer_t spread = buffer_new(MEMORY_DEVICE, 2 * sizeof(uint32_t) * words);
    buffer_t dense = buffer_new(MEMORY_POOL, sizeof(uint32_t) * words);
    buffer_set_ramp(&spread, world_rank, 1);
    MPI_Sendrecv(spread.data, 1, alternate, rank_at(1), 0, dense.data, words, MPI_UINT32_T,
                 rank_at(-1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&dense, rank_at(-1), 2);
    for (size_t i = 0; i < spread.bytes; i += 2 * sizeof(uint32_t)) {
        CU(cuMemsetD32Async(device_address(spread.data + i), 0, 1, NULL));
    }
    MPI_Sendrecv(dense.data, words, MPI_UINT32_T, rank_at(-1), 0, spread.data, 1, alternate,
                 rank_at(1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&spread, world_rank, 1);
    buffer_free(&spread);
    buffer_free(&dense);
    MPI_Type_free(&alternate);
}

static void many_outstanding(void)
{
    enum {
        MESSAGES = 450,
        BYTES = 512
    };
    exchange_t exchange = prepare(MEMORY_DEVICE, MEMORY_DEVICE, (size_t)MESSAGES * BYTES);
    MPI_Request requests[2][MESSAGES];
    for (size_t i = 0; i < MESSAGES; i++) {
        MPI_Irecv(exchange.received.data + i * BYTES, BYTES, MPI_BYTE, rank_at(-1), 0,
                  MPI_COMM_WORLD, &requests[0][i]);
        MPI_Isend(exchange.sent.data + i * BYTES, BYTES, MPI_BYTE, rank_at(1), 0, MPI_COMM_WORLD,
                  &requests[1][i]);
    }
    MPI_Waitall(2 * MESSAGES, (MPI_Request *)requests, MPI_STATUSES_IGNORE);
    check_received(&exchange);
    discard(&exchange);
}

/* MPI-IO pins a host buffer of its own and copies through it. */
static void through_file(void)
{
    exchange_t exchange = prepare(MEMORY_DEVICE, MEMORY_POOL, MIB);
    exchange.distance = 0;
    char path[] = "/tmp/ompi-nccl-test.XXXXXX";
    close(mkstemp(path));
    MPI_File file;
    int mode = MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(MPI_COMM_SELF, path, mode, MPI_INFO_NULL, &file) == 0, "no file");
    MPI_File_write_at(file, 0, exchange.sent.data, MIB, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, exchange.received.data, MIB, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    check_received(&exchange);
    discard(&exchange);
}

static void delay(void *unused)
{
    (void)unused;
    usleep(world_rank == 0 ? 50000 : 0);
}

static void waits_for_default_stream(void)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        exchange_t exchange = prepare(MEMORY_DEVICE, MEMORY_DEVICE, sizes[i]);
        CU(cuLaunchHostFunc(NULL, delay, NULL));
        CU(cuMemsetD32Async(device_address(exchange.sent.data), 77, sizes[i] / 4, NULL));
        transfer(&exchange);
        buffer_check_ramp(&exchange.received, 77, 0);
        discard(&exchange);
    }
}

static void *transfer_without_context(void *exchange)
{
    for (int i = 0; i < 5; i++) {
        transfer(exchange);
    }
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    CHECK(context == NULL, "a thread without a context was given one");
    return NULL;
}

/* A thread for each kind of memory; any of them may make progress on the others' messages. */
static void from_bare_threads(void)
{
    exchange_t exchanges[MEMORY_KINDS];
    pthread_t threads[MEMORY_KINDS];
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        exchanges[kind] = prepare(kind, kind, 200 * KIB);
        exchanges[kind].tag = kind;
    }
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        pthread_create(&threads[kind], NULL, transfer_without_context, &exchanges[kind]);
    }
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        pthread_join(threads[kind], NULL);
    }
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        check_received(&exchanges[kind]);
        discard(&exchanges[kind]);
    }
}

/* One rank resets at a time, while its peer keeps the buffer that it had mapped. */
static void after_reset(void)
{
    exchange_t exchange = prepare(MEMORY_DEVICE, MEMORY_DEVICE, MIB);
    for (int resetting = 0; resetting <= world_size; resetting++) {
        write_message(&exchange);
        transfer(&exchange);
        check_received(&exchange);
        if (resetting == world_rank) {
            gpu_reset();
            gpu_start();
            exchange.sent = buffer_new(MEMORY_DEVICE, MIB);
            exchange.received = buffer_new(MEMORY_DEVICE, MIB);
        }
    }
    discard(&exchange);
}

static void in_own_context(void)
{
    CUcontext context = gpu_create_context();
    exchange_once(MEMORY_DEVICE, MEMORY_DEVICE, MIB, 1);
    CU(cuCtxDestroy(context));
    exchange_once(MEMORY_DEVICE, MEMORY_DEVICE, MIB, 1);
}

static void switching_devices(void)
{
    int devices;
    CU(cuDeviceGetCount(&devices));
    for (int step = 0; step < 2 * devices; step++) {
        gpu_use((world_rank + step) % devices);
        exchange_t exchange = prepare(MEMORY_DEVICE, MEMORY_POOL, MIB);
        gpu_use(gpu_device());
        transfer(&exchange);
        gpu_use((world_rank + step) % devices);
        check_received(&exchange);
        discard(&exchange);
    }
    gpu_use(gpu_device());
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"thread", from_bare_threads},
        {"kinds", all_kinds},
        {"self", to_self},
        {"derived", derived_types},
        {"default-stream", waits_for_default_stream},
        {"reset", after_reset},
        {"context", in_own_context},
        {"switch", switching_devices},
        {"file", through_file},
        {"many", many_outstanding},
    };
    int provided;
    test_setup(argc, argv);
    if (option_number("needs-smcuda", 0) && !MPIX_CUDA_AWARE_SUPPORT) {
        test_skip("this Open MPI has no btl/smcuda");
    }
    if (world_rank < option_number("early-ranks", world_size)) {
        gpu_start();
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    gpu_start();
    test_run_cases(cases, LENGTH(cases));
    if (sim_control() != NULL && option_text("ipc", NULL) != NULL) {
        bool mapped = sim_control()->calls("cuIpcOpenMemHandle") > 0;
        bool wanted = option_number("ipc", 0);
        CHECK(mapped == wanted, "CUDA IPC was %sused", mapped ? "" : "not ");
    }
    return MPI_Finalize();
}
