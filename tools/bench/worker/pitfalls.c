/* Patterns of Allreduce calls in which a GPU-aware MPI can be far slower than in a plain loop. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#include <sys/param.h>

#define HOST_CALLS_FIRST 2
#define CALLS_PER_LAP 2000

static void sum_on_host(entry_t *entry, MPI_Comm comm)
{
    double one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    entry->wrong |= sum != job.ranks;
}

static bool start_with_host_calls(entry_t *entry)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &entry->call.comm);
    for (int i = 0; i < HOST_CALLS_FIRST; i++)
        sum_on_host(entry, entry->call.comm);
    return true;
}

static void free_communicator(entry_t *entry)
{
    MPI_Comm_free(&entry->call.comm);
}

static void run_mixed(entry_t *entry)
{
    run_mpi(entry);
    sum_on_host(entry, entry->call.comm);
}

static void run_apart(entry_t *entry)
{
    run_mpi(entry);
    sum_on_host(entry, job.host_comm);
}

static size_t part_bytes(const entry_t *entry)
{
    return pattern_span(&entry->input.pattern) / entry->parts;
}

/* Starts a call on each part of the buffers, and then waits for them all. */
static double measure_outstanding(entry_t *entry)
{
    MPI_Request *requests = allocate(entry->parts, sizeof(MPI_Request));
    run_mpi(entry);
    entry_prepare(entry);
    starting_line();
    double start = now_us();
    for (size_t part = 0; part < entry->parts; part++) {
        call_t call = entry->call;
        call.input = entry->input.address + part * part_bytes(entry);
        call.output = entry->output.address + part * part_bytes(entry);
        entry->collective->issue(&call, FORM_NONBLOCKING);
        requests[part] = call.request;
    }
    MPI_Waitall((int)entry->parts, requests, MPI_STATUSES_IGNORE);
    double took = now_us() - start;
    entry_check(entry);
    free(requests);
    return took;
}

/* Each allocation holds a part's input and then its output. */
static void scatter_parts(const entry_t *entry, const CUdeviceptr *allocations)
{
    size_t bytes = part_bytes(entry);
    for (size_t part = 0; part < entry->parts; part++) {
        CUdeviceptr input = (CUdeviceptr)entry->input.address + part * bytes;
        CUDA(cuMemcpyAsync, allocations[part], input, bytes, NULL);
    }
    CUDA(cuStreamSynchronize, NULL);
    gpu_settle();
}

static void gather_parts(const entry_t *entry, const CUdeviceptr *allocations)
{
    size_t bytes = part_bytes(entry);
    for (size_t part = 0; part < entry->parts; part++) {
        CUdeviceptr output = (CUdeviceptr)entry->output.address + part * bytes;
        CUDA(cuMemcpyAsync, output, allocations[part] + bytes, bytes, NULL);
    }
    CUDA(cuStreamSynchronize, NULL);
}

/* The mean time of a call, in a lap that uses every allocation. */
static double run_lap(entry_t *entry, const CUdeviceptr *allocations)
{
    size_t calls = MAX(entry->parts, gpu.simulated ? 1 : CALLS_PER_LAP);
    entry_prepare(entry);
    scatter_parts(entry, allocations);
    starting_line();
    double start = now_us();
    for (size_t i = 0, part = 0; i < calls; i++) {
        entry->call.input = (char *)allocations[part];
        part = part + 1 < entry->parts ? part + 1 : 0;
        entry->call.output = (char *)entry->call.input + part_bytes(entry);
        run_mpi(entry);
    }
    double took = now_us() - start;
    gather_parts(entry, allocations);
    entry_check(entry);
    return took / (double)calls;
}

/* The first lap pays for set-up. Like the arenas, the allocations last until the job ends. */
static double measure_rotation(entry_t *entry)
{
    CUdeviceptr *allocations = allocate(entry->parts, sizeof(CUdeviceptr));
    for (size_t part = 0; part < entry->parts; part++)
        CUDA(cuMemAlloc, &allocations[part], 2 * part_bytes(entry));
    run_lap(entry, allocations);
    double per_call = run_lap(entry, allocations);
    free(allocations);
    return per_call;
}

/* The ranks share most of the card out among them, as frameworks do. */
static double measure_arena(entry_t *entry)
{
    size_t left, total;
    CUdeviceptr arena;
    starting_line();
    CUDA(cuMemGetInfo, &left, &total);
    starting_line();
    CUDA(cuMemAlloc, &arena, left / 20 * 19 / (size_t)job.ranks);
    run_lap(entry, &arena);
    double per_call = run_lap(entry, &arena);
    CUDA(cuMemFree, arena);
    entry->call.input = entry->input.address;
    entry->call.output = entry->output.address;
    return per_call;
}

const method_t mixed_method = {.name = "mixed",
                               .run = run_mixed,
                               .set_up = start_with_host_calls,
                               .tear_down = free_communicator,
                               MPI_METHOD};
const method_t apart_method = {.name = "apart", .run = run_apart, MPI_METHOD};
const method_t arena_method = {
    .name = "arena", .run = run_mpi, .measure = measure_arena, MPI_METHOD};
const method_t outstanding_method = {
    .name = "outstanding", .run = run_mpi, .measure = measure_outstanding, MPI_METHOD};
const method_t rotation_method = {
    .name = "rotation", .run = run_mpi, .measure = measure_rotation, MPI_METHOD};
