/* The floor: the least that an Allreduce, Bcast or exchange among ranks on one GPU can cost.
 *
 * It checks nothing. Rank 0 keeps everyone's buffers mapped. Ranks announce their arrival in
 * shared host memory, rank 0 launches one kernel, and its last block releases them all. */
#include "tools/bench/worker/exchange.h"
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/kernels.h"
#include "tools/bench/worker/methods.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define TUNING_RUNS 4

typedef struct {
    _Alignas(128) _Atomic uint64_t sequence;
} flag_t;

typedef struct {
    flag_t done, arrived[FLOOR_MAX_RANKS];
} board_t;

static board_t *board;
static uint64_t calls_made;

/* Only rank 0 uses these. A race holds one floor entry at most. */
static void *inputs[FLOOR_MAX_RANKS], *outputs[FLOOR_MAX_RANKS];
static floor_arguments_t arguments;
static floor_exchange_t exchange_arguments;
static floor_signal_t release;
static CUfunction kernel;

/* The grid is divided evenly among the messages. A dense collective counts as one. */
static size_t messages, blocks_per_message;

static void map_arenas(role_t role, void **mapped)
{
    CUipcMemHandle mine, handles[FLOOR_MAX_RANKS];
    mapped[0] = arena(MEMORY_DEVICE, role);
    CUDA(cuIpcGetMemHandle, &mine, (CUdeviceptr)mapped[0]);
    MPI_Gather(&mine, sizeof mine, MPI_BYTE, handles, sizeof mine, MPI_BYTE, 0, MPI_COMM_WORLD);
    for (int peer = 1; job.rank == 0 && peer < job.ranks; peer++) {
        CUdeviceptr address;
        CUDA(cuIpcOpenMemHandle, &address, handles[peer], CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        mapped[peer] = (void *)address;
    }
}

static void start(void)
{
    board = job_shared_pages(sizeof *board);
    map_arenas(ARENA_INPUT, inputs);
    map_arenas(ARENA_OUTPUT, outputs);
    if (job.rank != 0)
        return;
    CUdeviceptr done, counter;
    CUDA(cuMemHostRegister, board, (size_t)sysconf(_SC_PAGESIZE), CU_MEMHOSTREGISTER_DEVICEMAP);
    CUDA(cuMemHostGetDevicePointer, &done, &board->done, 0);
    CUDA(cuMemAlloc, &counter, sizeof(unsigned));
    CUDA(cuMemsetD8Async, counter, 0, sizeof(unsigned), gpu.stream);
    release.done = (uint64_t *)done;
    release.finished_blocks = (unsigned *)counter;
}

void floor_stop(void)
{
    if (!board || job.rank != 0)
        return;
    CUDA(cuStreamSynchronize, gpu.stream);
    CUDA(cuMemHostUnregister, board);
    for (int peer = 1; peer < job.ranks; peer++) {
        CUDA(cuIpcCloseMemHandle, (CUdeviceptr)inputs[peer]);
        CUDA(cuIpcCloseMemHandle, (CUdeviceptr)outputs[peer]);
    }
}

static void launch_and_wait(void *call)
{
    uint64_t sequence = ++calls_made;
    if (job.rank == 0) {
        for (int peer = 1; peer < job.ranks; peer++)
            spin_until(&board->arrived[peer].sequence, sequence);
        release.sequence = sequence;
        gpu_launch(kernel, messages * blocks_per_message, gpu.stream, (void *[]){call, &release});
    } else {
        atomic_store_explicit(&board->arrived[job.rank].sequence, sequence, memory_order_release);
    }
    spin_until(&board->done.sequence, sequence);
}

/* A ping-pong takes a launch for each way, and all else takes one. */
static void run(entry_t *entry)
{
    exchange_arguments.blocks_per_message = (unsigned)blocks_per_message;
    for (int leg = 0; leg < MAX(1, 2 * entry->round_trips); leg++) {
        exchange_arguments.first_sender = (unsigned)leg % 2;
        launch_and_wait(entry->call.exchange ? (void *)&exchange_arguments : &arguments);
    }
}

static bool has_faces(const entry_t *entry)
{
    return entry->collective->shape == SHAPE_FACES;
}

/* What one thread moves at a time is an item: an element of a face, or else four floats. */
static size_t items_per_message(const entry_t *entry)
{
    return has_faces(entry) ? entry->count : entry->count / 4;
}

static size_t messages_per_launch(const entry_t *entry)
{
    const exchange_t *exchange = entry->call.exchange;
    if (!exchange || entry->round_trips)
        return 1;
    return (size_t)exchange->ranks * (size_t)exchange->message_count;
}

static void aim_at_exchange(const entry_t *entry)
{
    const exchange_t *exchange = entry->call.exchange;
    exchange_arguments = (floor_exchange_t){.message_count = (unsigned)exchange->message_count,
                                            .ranks = (unsigned)exchange->ranks,
                                            .items = (unsigned)items_per_message(entry),
                                            .edge = exchange->edge};
    memcpy(exchange_arguments.inputs, inputs, sizeof inputs);
    memcpy(exchange_arguments.outputs, outputs, sizeof outputs);
    memcpy(exchange_arguments.messages, exchange->messages, sizeof exchange->messages);
    kernel = gpu_kernel(has_faces(entry) ? "floor_faces" : "floor_messages");
}

static void aim_at_collective(const entry_t *entry)
{
    bool bcast = entry->collective->shape == SHAPE_BCAST;
    arguments.input_count = bcast ? 1 : job.ranks;
    arguments.output_count = job.ranks - bcast;
    for (int i = 0; i < arguments.input_count; i++)
        arguments.inputs[i] = bcast ? outputs[ROOT] : inputs[i];
    for (int i = 0; i < arguments.output_count; i++)
        arguments.outputs[i] = outputs[i + bcast];
    arguments.vectors = entry->count / 4;

    char name[32] = "floor_any";
    if (powerof2(arguments.input_count))
        snprintf(name, sizeof name, "floor_%d", arguments.input_count);
    kernel = gpu_kernel(name);
}

/* The best grid depends on the card and the size, so try a few and keep the fastest. */
static void tune_grid(entry_t *entry)
{
    static const size_t blocks_per_multiprocessor[] = {1, 2, 4, 8, 32, 128};
    size_t enough = howmany(items_per_message(entry), BLOCK_THREADS), best_blocks = enough;
    double best_us = INFINITY;
    size_t blocks = 0;
    for (size_t i = 0; i < COUNT_OF(blocks_per_multiprocessor) && blocks < enough; i++) {
        size_t grid = blocks_per_multiprocessor[i] * (size_t)gpu.multiprocessors;
        blocks_per_message = blocks = MIN(enough, MAX(1, grid / messages));
        for (int attempt = 0; attempt < TUNING_RUNS; attempt++) {
            double begin = now_us();
            run(entry);
            double took = now_us() - begin;
            if (took < best_us) {
                best_us = took;
                best_blocks = blocks;
            }
        }
    }
    blocks_per_message = best_blocks;
}

static bool set_up(entry_t *entry)
{
    shape_t shape = entry->collective->shape;
    if (gpu.simulated || job.ranks > MIN(FLOOR_MAX_RANKS, gpu.tenants) ||
        job.node_ranks < job.ranks || (entry->count % 4 != 0 && !has_faces(entry)) ||
        (shape != SHAPE_ALLREDUCE && shape != SHAPE_BCAST && !entry->call.exchange))
        return false;
    if (!board)
        start();
    messages = messages_per_launch(entry);
    if (job.rank == 0 && entry->call.exchange)
        aim_at_exchange(entry);
    else if (job.rank == 0)
        aim_at_collective(entry);
    entry_prepare(entry);
    tune_grid(entry);
    return true;
}

const method_t floor_method = {.name = "floor", .run = run, .set_up = set_up, .has_result = true};
