/* Small calls on memory whose pages move, and on memory that does not last. */
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#include <string.h>

#define USES_OF_A_BUFFER 4

static size_t bytes_of(const buffer_t *buffer)
{
    return pattern_span(&buffer->pattern);
}

static void touch(const buffer_t *buffer)
{
    volatile char *first = buffer->address;
    *first = *first;
}

static void bring_to_host(entry_t *entry)
{
    touch(&entry->input);
    touch(&entry->output);
}

/* The CPU writes the input and reads the result, so their pages are on the host. */
static void run_on_cpu(entry_t *entry)
{
    touch(&entry->input);
    run_mpi(entry);
    touch(&entry->output);
}

static void run_on_cpu_by_hand(entry_t *entry)
{
    touch(&entry->input);
    memcpy(entry->call.input, entry->input.address, bytes_of(&entry->input));
    run_mpi(entry);
    memcpy(entry->output.address, entry->call.output, bytes_of(&entry->output));
    touch(&entry->output);
}

/* Kernels write both buffers, so their pages are on the GPU. */
static void write_on_gpu(entry_t *entry)
{
    buffer_fill(&(buffer_t){entry->output.address, entry->output.memory, entry->input.pattern});
    buffer_fill(&entry->input);
}

/* The sample is one call and its share of the allocations and frees. */
static void use_new_buffers(entry_t *entry, void (*call)(entry_t *entry))
{
    entry_t fresh = *entry;
    CUdeviceptr input, output;
    double start = now_us();
    CUDA(cuMemAlloc, &input, bytes_of(&entry->input));
    CUDA(cuMemAlloc, &output, bytes_of(&entry->output));
    fresh.input.address = (char *)input;
    fresh.output.address = (char *)output;
    if (!entry->method->bounces) {
        fresh.call.input = fresh.input.address;
        fresh.call.output = fresh.output.address;
    }
    double counted = now_us() - start;
    gpu_copy(fresh.input.address, entry->input.address, bytes_of(&entry->input));
    bare_barrier();

    counted -= now_us();
    for (int use = 0; use < USES_OF_A_BUFFER; use++)
        call(&fresh);
    counted += now_us();

    gpu_copy(entry->output.address, fresh.output.address, bytes_of(&entry->output));
    counted -= now_us();
    CUDA(cuMemFree, input);
    CUDA(cuMemFree, output);
    counted += now_us();
    entry->uncounted_us = now_us() - start - counted / USES_OF_A_BUFFER;
}

static void run_short_lived(entry_t *entry)
{
    use_new_buffers(entry, run_mpi);
}

static void run_short_lived_by_hand(entry_t *entry)
{
    use_new_buffers(entry, run_staged_by_hand);
}

#define BY_HAND(memory) .bounces = true, .bounce_memory = (memory), MPI_METHOD

const method_t cpu_wrote_method = {
    .name = "cpu-wrote", .run = run_on_cpu, .begin_round = bring_to_host, MPI_METHOD};
const method_t cpu_wrote_by_hand_method = {.name = "cpu-wrote-by-hand",
                                           .run = run_on_cpu_by_hand,
                                           .begin_round = bring_to_host,
                                           BY_HAND(MEMORY_HOST)};
const method_t kernel_wrote_method = {
    .name = "kernel-wrote", .run = run_mpi, .begin_sample = write_on_gpu, MPI_METHOD};
const method_t kernel_wrote_by_hand_method = {.name = "kernel-wrote-by-hand",
                                              .run = run_staged_by_hand,
                                              .begin_sample = write_on_gpu,
                                              BY_HAND(MEMORY_PINNED)};
const method_t short_lived_method = {.name = "short-lived", .run = run_short_lived, MPI_METHOD};
const method_t short_lived_by_hand_method = {
    .name = "short-lived-by-hand", .run = run_short_lived_by_hand, BY_HAND(MEMORY_PINNED)};
