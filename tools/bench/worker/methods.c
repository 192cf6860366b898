#include "tools/bench/worker/methods.h"

#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"

#include <stdlib.h>
#include <string.h>

#define WORK_BETWEEN_TESTS_US 50
#define UNATTENDED_US 5000
#define COPIES_PER_SAMPLE 8
#define STEPS_PER_SAMPLE 8

void run_mpi(entry_t *entry)
{
    if (entry->form == FORM_PERSISTENT)
        MPI_Start(&entry->call.request);
    else
        entry->collective->issue(&entry->call, entry->form);
    if (entry->form != FORM_BLOCKING)
        MPI_Wait(&entry->call.request, MPI_STATUS_IGNORE);
}

void run_staged_by_hand(entry_t *entry)
{
    gpu_copy(entry->call.input, entry->input.address, pattern_span(&entry->input.pattern));
    run_mpi(entry);
    gpu_copy(entry->output.address, entry->call.output, pattern_span(&entry->output.pattern));
}

static void restride(void *to, unsigned to_stride, void *from, unsigned from_stride, size_t count)
{
    static CUfunction kernel;
    kernel = kernel ? kernel : gpu_kernel("restride");
    if (count)
        gpu_run(kernel, count, (void *[]){&to, &to_stride, &from, &from_stride, &count});
}

static void run_packed_by_hand(entry_t *entry)
{
    const pattern_t *input = &entry->input.pattern, *output = &entry->output.pattern;
    restride(entry->call.input, 1, entry->input.address, input->stride, input->count);
    run_mpi(entry);
    restride(entry->output.address, output->stride, entry->call.output, 1, output->count);
}

static bool can_run_kernels(entry_t *entry)
{
    (void)entry;
    return !gpu.simulated;
}

/* The host works for as long as the baseline's call takes. The sample is the time left over. */
static void run_overlapped(entry_t *entry)
{
    double worked = 0;
    int done;
    entry->collective->issue(&entry->call, FORM_NONBLOCKING);
    while (worked < entry->baseline->estimate_us) {
        double start = now_us(), elapsed;
        while ((elapsed = now_us() - start) < WORK_BETWEEN_TESTS_US)
            continue;
        worked += elapsed;
        MPI_Test(&entry->call.request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&entry->call.request, MPI_STATUS_IGNORE);
    entry->uncounted_us = worked;
}

/* The host works for longer than the call takes, and makes no MPI call meanwhile. */
static void run_unattended(entry_t *entry)
{
    entry->collective->issue(&entry->call, FORM_NONBLOCKING);
    double start = now_us();
    while ((entry->uncounted_us = now_us() - start) < UNATTENDED_US + entry->baseline->estimate_us)
        continue;
    MPI_Wait(&entry->call.request, MPI_STATUS_IGNORE);
}

/* Steps follow each other as in a solver: which process holds the GPU carries over. */
static void run_steps(entry_t *entry, bool bare)
{
    double start = now_us();
    for (int i = 0; i < STEPS_PER_SAMPLE; i++) {
        buffer_fill(&entry->input);
        if (bare)
            bare_barrier();
        else
            run_mpi(entry);
    }
    entry->uncounted_us = (now_us() - start) * (STEPS_PER_SAMPLE - 1) / STEPS_PER_SAMPLE;
}

static void run_step(entry_t *entry)
{
    run_steps(entry, false);
}

static void run_barrier_step(entry_t *entry)
{
    run_steps(entry, true);
}

/* Several copies in a row, so that the sample holds next to none of the launch time. */
static void run_copy(entry_t *entry)
{
    if (job.rank != ROOT)
        return;
    double start = now_us();
    for (int i = 0; i < COPIES_PER_SAMPLE; i++)
        CUDA(cuMemcpyAsync, (CUdeviceptr)entry->output.address, (CUdeviceptr)entry->input.address,
             pattern_span(&entry->input.pattern), gpu.stream);
    CUDA(cuStreamSynchronize, gpu.stream);
    entry->uncounted_us = (now_us() - start) * (COPIES_PER_SAMPLE - 1) / COPIES_PER_SAMPLE;
}

static bool fill_input(entry_t *entry)
{
    buffer_fill(&entry->input);
    return true;
}

static void run_comm_dup(entry_t *entry)
{
    MPI_Comm_dup(job.host_comm, &entry->call.comm);
}

static void free_duplicate(entry_t *entry)
{
    MPI_Comm_free(&entry->call.comm);
}

static double measure_init(entry_t *entry)
{
    (void)entry;
    return job.init_us;
}

static double free_mib_per_rank(void)
{
    size_t free_bytes, total_bytes;
    starting_line();
    CUDA(cuMemGetInfo, &free_bytes, &total_bytes);
    starting_line();
    return (double)free_bytes / (1 << 20) / gpu.tenants;
}

void call_and_check(entry_t *entry)
{
    entry_prepare(entry);
    run_mpi(entry);
    entry_check(entry);
}

/* The device memory that one call takes or, given duplicates, that they add to their parent's. */
static double measure_footprint(entry_t *entry)
{
    /* Loads our own kernels first, so that they are not counted. */
    entry_prepare(entry);
    buffer_is_right(&entry->output);
    double before = free_mib_per_rank();
    call_and_check(entry);
    if (entry->duplicates)
        before = free_mib_per_rank();

    MPI_Comm parent = entry->call.comm;
    MPI_Comm *duplicates = allocate((size_t)entry->duplicates, sizeof(MPI_Comm));
    for (int i = 0; i < entry->duplicates; i++) {
        MPI_Comm_dup(parent, &duplicates[i]);
        entry->call.comm = duplicates[i];
        call_and_check(entry);
    }
    double after = free_mib_per_rank();
    for (int i = 0; i < entry->duplicates; i++)
        MPI_Comm_free(&duplicates[i]);
    free(duplicates);
    entry->call.comm = parent;
    return before - after;
}

static const method_t *const methods[] = {
    &floor_method,
    &nccl_method,
    &mixed_method,
    &apart_method,
    &busy_method,
    &outstanding_method,
    &rotation_method,
    &arena_method,
    &whole_gpu_method,
    &fresh_method,
    &computing_method,
    &kernel_after_method,
    &receives_first_method,
    &sends_first_method,
    &replace_method,
    &bsend_method,
    &copied_by_hand_method,
    &put_method,
    &get_method,
    &put_allocated_method,
    &get_allocated_method,
    &copy_down_method,
    &copy_up_method,
    &fence_method,
    &many_puts_method,
    &many_gets_method,
    &cpu_wrote_method,
    &cpu_wrote_by_hand_method,
    &kernel_wrote_method,
    &kernel_wrote_by_hand_method,
    &short_lived_method,
    &short_lived_by_hand_method,
    &span_by_hand_method,
    &new_window_method,
    &idle_windows_method,
    &queued_method,
    &graph_method,
    &replay_method,
    &(method_t){.name = "mpi", .run = run_mpi, MPI_METHOD},
    &(method_t){.name = "overlapped", .run = run_overlapped, MPI_METHOD},
    &(method_t){.name = "unattended", .run = run_unattended, MPI_METHOD},
    &(method_t){.name = "step", .run = run_step, MPI_METHOD},
    &(method_t){.name = "footprint", .run = run_mpi, .measure = measure_footprint, MPI_METHOD},
    &(method_t){.name = "staged-by-hand",
                .run = run_staged_by_hand,
                .bounces = true,
                .bounce_memory = MEMORY_PINNED,
                MPI_METHOD},
    &(method_t){.name = "packed-by-hand",
                .run = run_packed_by_hand,
                .set_up = can_run_kernels,
                .bounces = true,
                .bounce_memory = MEMORY_DEVICE,
                MPI_METHOD},
    &(method_t){.name = "barrier-step", .run = run_barrier_step},
    &(method_t){.name = "copy", .run = run_copy, .set_up = fill_input},
    &(method_t){.name = "comm-dup", .run = run_comm_dup, .tidy = free_duplicate},
    &(method_t){.name = "init", .measure = measure_init},
};

const method_t *method_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i]->name, name) == 0)
            return methods[i];
    fail("no method is called '%s'", name);
}
