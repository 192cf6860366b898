/* One call at a time, while a kernel runs on a stream of the program's own. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/kernels.h"
#include "tools/bench/worker/methods.h"

#include <unistd.h>

#define SAMPLES 5
#define BUSY_US 100000
#define WHOLE_GPU_US 40000
#define FRESH_US 8000
#define STARTING_US 500
/* No GPU has room for more threads on a multiprocessor. */
#define MOST_RESIDENT_THREADS 2048

/* `begin` starts the kernel. A first call pays for set-up. */
static double measure_beside(entry_t *entry, unsigned stream_flags,
                             void (*begin)(entry_t *entry, CUstream stream))
{
    CUstream stream;
    CUDA(cuStreamCreate, &stream, stream_flags);
    call_and_check(entry);
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        entry_prepare(entry);
        starting_line();
        begin(entry, stream);
        starting_line();
        double start = now_us();
        run_mpi(entry);
        samples[i] = now_us() - start;
        starting_line();
        CUDA(cuStreamSynchronize, stream);
        entry_check(entry);
    }
    CUDA(cuStreamDestroy, stream);
    return median(samples, SAMPLES);
}

static void begin_one_block(entry_t *entry, CUstream stream)
{
    (void)entry;
    gpu_keep_busy(stream, BUSY_US, 1);
}

/* The stream is a blocking one, as from cudaStreamCreate. */
static double measure_busy(entry_t *entry)
{
    return measure_beside(entry, CU_STREAM_DEFAULT, begin_one_block);
}

static void begin_on_whole_gpu(entry_t *entry, CUstream stream)
{
    (void)entry;
    gpu_keep_busy(stream, WHOLE_GPU_US,
                  (size_t)gpu.multiprocessors * (MOST_RESIDENT_THREADS / BLOCK_THREADS));
    usleep(STARTING_US);
}

static double measure_whole_gpu(entry_t *entry)
{
    return measure_beside(entry, CU_STREAM_NON_BLOCKING, begin_on_whole_gpu);
}

/* The other ranks replace their input while rank 0's kernel is running. */
static void begin_and_reallocate(entry_t *entry, CUstream stream)
{
    size_t bytes = pattern_span(&entry->input.pattern);
    CUdeviceptr fresh = (CUdeviceptr)entry->call.input;
    if (job.rank == 0)
        gpu_keep_busy(stream, FRESH_US, 1);
    starting_line();
    if (job.rank == 0)
        return;
    if (entry->call.input != entry->input.address)
        CUDA(cuMemFree, fresh);
    CUDA(cuMemAlloc, &fresh, bytes);
    CUDA(cuMemcpyAsync, fresh, (CUdeviceptr)entry->input.address, bytes, NULL);
    CUDA(cuStreamSynchronize, NULL);
    entry->call.input = (char *)fresh;
}

static double measure_fresh(entry_t *entry)
{
    double took = measure_beside(entry, CU_STREAM_NON_BLOCKING, begin_and_reallocate);
    if (job.rank != 0)
        CUDA(cuMemFree, (CUdeviceptr)entry->call.input);
    entry->call.input = entry->input.address;
    return took;
}

const method_t busy_method = {.name = "busy", .run = run_mpi, .measure = measure_busy, MPI_METHOD};
const method_t whole_gpu_method = {
    .name = "whole-gpu", .run = run_mpi, .measure = measure_whole_gpu, MPI_METHOD};
const method_t fresh_method = {
    .name = "fresh", .run = run_mpi, .measure = measure_fresh, MPI_METHOD};
