/* Solver steps that stay on the GPU: a small kernel and an MPIX_Allreduce_enqueue. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#include <stdio.h>

#define STEPS 200
#define FEW_STEPS 8 /* where each takes long */
#define REPLAYED_STEPS 1000000
#define STEPS_IN_A_REPORT 20000

typedef struct ordered {
    MPI_Comm comm;
    CUgraphExec graph;
    int steps;
} ordered_t;

/* Kernels that wait for each other then take a time slice each. */
static bool ranks_take_turns(void)
{
    const CUdevice_attribute mps_enabled = 133; /* in cuda.h from CUDA 12.3 */
    int under_mps = 0;
    driver.cuDeviceGetAttribute(&under_mps, mps_enabled, gpu.device);
    bool turns = gpu.tenants > 1 && !under_mps && !gpu.simulated;
    MPI_Allreduce(MPI_IN_PLACE, &turns, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    return turns;
}

static bool open_comm(entry_t *entry)
{
    MPI_Info info;
    MPIX_Stream stream;
    entry->ordered = allocate(1, sizeof(ordered_t));
    entry->ordered->steps = ranks_take_turns() || gpu.simulated ? FEW_STEPS : STEPS;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &gpu.stream, sizeof(CUstream));
    MPIX_Stream_create(info, &stream);
    MPIX_Stream_comm_create(entry->call.comm, stream, &entry->ordered->comm);
    MPIX_Stream_free(&stream);
    MPI_Info_free(&info);
    return true;
}

static bool open_comm_for_graph(entry_t *entry)
{
    return !ranks_take_turns() && open_comm(entry);
}

static void close_comm(entry_t *entry)
{
    if (!entry->ordered)
        return;
    if (entry->ordered->graph)
        CUDA(cuGraphExecDestroy, entry->ordered->graph);
    MPI_Comm_free(&entry->ordered->comm);
    free(entry->ordered);
}

/* The kernel is that of the method "step", which waits for it and makes a blocking call. */
static void queue_steps(entry_t *entry)
{
    static CUfunction kernel;
    const call_t *call = &entry->call;
    if (!kernel && !gpu.simulated)
        kernel = gpu_kernel("fill");
    for (int i = 0; i < entry->ordered->steps; i++) {
        if (kernel)
            gpu_launch(kernel, 1, gpu.stream,
                       (void *[]){&entry->input.pattern, &entry->input.address});
        MPIX_Allreduce_enqueue(call->input, call->output, call->count, call->type, MPI_SUM,
                               entry->ordered->comm);
    }
}

static void capture(entry_t *entry, void (*queue)(entry_t *entry))
{
    CUgraph graph;
    if (entry->ordered->graph)
        CUDA(cuGraphExecDestroy, entry->ordered->graph);
    CUDA(cuStreamBeginCapture, gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    queue(entry);
    CUDA(cuStreamEndCapture, gpu.stream, &graph);
    CUDA(cuGraphInstantiate, &entry->ordered->graph, graph, 0);
    CUDA(cuGraphDestroy, graph);
}

static void count_one_step(entry_t *entry, double start)
{
    CUDA(cuStreamSynchronize, gpu.stream);
    entry->uncounted_us = (now_us() - start) * (entry->ordered->steps - 1) / entry->ordered->steps;
}

static void run_queued(entry_t *entry)
{
    double start = now_us();
    queue_steps(entry);
    count_one_step(entry, start);
}

/* The kernel's arguments hold the round's data. */
static void capture_steps(entry_t *entry)
{
    capture(entry, queue_steps);
}

static void run_graph(entry_t *entry)
{
    double start = now_us();
    CUDA(cuGraphLaunch, entry->ordered->graph, gpu.stream);
    count_one_step(entry, start);
}

/*
 * Word i of rank i's next input is word i + 1 of the last result. The sums thus go round and grow,
 * and a single wrong one never washes out.
 */
static void queue_rotations(entry_t *entry)
{
    uint32_t *input = entry->call.input, *output = entry->call.output;
    for (int i = 0; i < entry->ordered->steps; i++) {
        MPIX_Allreduce_enqueue(input, output, job.ranks, MPI_UINT32_T, MPI_SUM,
                               entry->ordered->comm);
        CUDA(cuMemcpyAsync, (CUdeviceptr)(input + job.rank),
             (CUdeviceptr)(output + (job.rank + 1) % job.ranks), sizeof *input, gpu.stream);
    }
}

/* Every rank starts with i + 1 in word i. */
static uint32_t after_rotations(int word, int steps)
{
    uint32_t sum = (uint32_t)(1 + (word + steps - 1) % job.ranks);
    for (int step = 0; step < steps; step++)
        sum += (uint32_t)(job.ranks - 1) * (uint32_t)(1 + (word + step) % job.ranks);
    return sum;
}

static double measure_replays(entry_t *entry)
{
    uint32_t *words = allocate((size_t)job.ranks, sizeof *words);
    size_t bytes = (size_t)job.ranks * sizeof *words;
    for (int i = 0; i < job.ranks; i++)
        words[i] = (uint32_t)i + 1;
    gpu_copy(entry->call.input, words, bytes);
    capture(entry, queue_rotations);
    int steps = gpu.simulated ? STEPS : REPLAYED_STEPS;
    starting_line();
    double start = now_us();
    for (int done = 0; done < steps; done += entry->ordered->steps) {
        CUDA(cuGraphLaunch, entry->ordered->graph, gpu.stream);
        /* Through NCCL, all steps take longer than the runner waits for a line. */
        if (done % STEPS_IN_A_REPORT == 0) {
            CUDA(cuStreamSynchronize, gpu.stream);
            if (job.rank == 0)
                puts("working");
        }
    }
    CUDA(cuStreamSynchronize, gpu.stream);
    double took = now_us() - start;
    gpu_copy(words, entry->call.output, bytes);
    for (int i = 0; i < job.ranks; i++)
        entry->wrong |= words[i] != after_rotations(i, steps);
    free(words);
    return took / steps;
}

const method_t queued_method = {.name = "queued",
                                .run = run_queued,
                                .set_up = open_comm,
                                .tear_down = close_comm,
                                .has_result = true};
const method_t graph_method = {.name = "graph",
                               .run = run_graph,
                               .set_up = open_comm_for_graph,
                               .begin_round = capture_steps,
                               .tear_down = close_comm,
                               .has_result = true};
const method_t replay_method = {.name = "replay",
                                .measure = measure_replays,
                                .set_up = open_comm_for_graph,
                                .tear_down = close_comm};
