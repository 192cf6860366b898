/* Each rank sends its input to the next rank, in `parts` messages with one tag. */
#include "tools/bench/worker/exchange.h"
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

#define TAG 0
/* A sender may hear late that its earlier buffered messages have arrived. */
#define BUFFERED_MESSAGES 3

static int next_rank(void)
{
    return (job.rank + 1) % job.ranks;
}

static int previous_rank(void)
{
    return (job.rank + job.ranks - 1) % job.ranks;
}

static size_t message_bytes(const call_t *call)
{
    int size;
    MPI_Type_size(call->type, &size);
    return (size_t)size * (size_t)call->count;
}

static void post_receives(const call_t *call)
{
    size_t bytes = message_bytes(call), parts = call->exchange->parts;
    for (size_t i = 0; i < parts; i++)
        MPI_Irecv((char *)call->output + i * bytes, call->count, call->type, previous_rank(), TAG,
                  call->comm, &call->exchange->requests[i]);
}

static void post_sends(const call_t *call)
{
    size_t bytes = message_bytes(call), parts = call->exchange->parts;
    for (size_t i = 0; i < parts; i++)
        MPI_Isend((char *)call->input + i * bytes, call->count, call->type, next_rank(), TAG,
                  call->comm, &call->exchange->requests[parts + i]);
}

static void wait_for_all(const call_t *call)
{
    MPI_Waitall(2 * (int)call->exchange->parts, call->exchange->requests, MPI_STATUSES_IGNORE);
}

void issue_ring(call_t *call, form_t form)
{
    (void)form;
    post_receives(call);
    post_sends(call);
    wait_for_all(call);
}

/* The sample is the time in MPI_Waitall. */
static void run_computing(entry_t *entry)
{
    double start = now_us();
    post_receives(&entry->call);
    post_sends(&entry->call);
    for (double posted = now_us(); now_us() - posted < entry->work_us;)
        continue;
    entry->uncounted_us = now_us() - start;
    wait_for_all(&entry->call);
}

/* The kernel is waited for by whatever uses the default stream next. */
static void run_kernel_after(entry_t *entry)
{
    post_receives(&entry->call);
    post_sends(&entry->call);
    gpu_keep_busy(NULL, entry->work_us, 1);
    wait_for_all(&entry->call);
}

static void run_receives_first(entry_t *entry)
{
    post_receives(&entry->call);
    starting_line();
    post_sends(&entry->call);
    wait_for_all(&entry->call);
}

static void run_sends_first(entry_t *entry)
{
    post_sends(&entry->call);
    starting_line();
    post_receives(&entry->call);
    wait_for_all(&entry->call);
}

static void put_input_in_place(entry_t *entry)
{
    gpu_copy(entry->call.output, entry->call.input, message_bytes(&entry->call));
}

static void run_replace(entry_t *entry)
{
    const call_t *call = &entry->call;
    MPI_Sendrecv_replace(call->output, call->count, call->type, next_rank(), TAG, previous_rank(),
                         TAG, call->comm, MPI_STATUS_IGNORE);
}

static bool attach_buffer(entry_t *entry)
{
    size_t bytes = BUFFERED_MESSAGES * (message_bytes(&entry->call) + MPI_BSEND_OVERHEAD);
    return MPI_Buffer_attach(allocate(bytes, 1), (int)bytes) == MPI_SUCCESS;
}

static void detach_buffer(entry_t *entry)
{
    (void)entry;
    void *buffer;
    int bytes;
    MPI_Buffer_detach((void *)&buffer, &bytes);
    free(buffer);
}

static void run_bsend(entry_t *entry)
{
    const call_t *call = &entry->call;
    post_receives(call);
    MPI_Bsend(call->input, call->count, call->type, next_rank(), TAG, call->comm);
    MPI_Wait(&call->exchange->requests[0], MPI_STATUS_IGNORE);
}

/* What a program would write in place of either call. */
static void run_copied_by_hand(entry_t *entry)
{
    const call_t *call = &entry->call;
    gpu_copy(call->input, entry->input.address, message_bytes(call));
    MPI_Sendrecv(call->input, call->count, call->type, next_rank(), TAG, entry->output.address,
                 call->count, call->type, previous_rank(), TAG, call->comm, MPI_STATUS_IGNORE);
}

const method_t computing_method = {.name = "computing", .run = run_computing, MPI_METHOD};
const method_t kernel_after_method = {.name = "kernel-after", .run = run_kernel_after, MPI_METHOD};
const method_t receives_first_method = {
    .name = "receives-first", .run = run_receives_first, MPI_METHOD};
const method_t sends_first_method = {.name = "sends-first", .run = run_sends_first, MPI_METHOD};
const method_t replace_method = {
    .name = "replace", .run = run_replace, .begin_sample = put_input_in_place, MPI_METHOD};
const method_t bsend_method = {.name = "bsend",
                               .run = run_bsend,
                               .set_up = attach_buffer,
                               .tear_down = detach_buffer,
                               MPI_METHOD};
const method_t copied_by_hand_method = {.name = "copied-by-hand",
                                        .run = run_copied_by_hand,
                                        .bounces = true,
                                        .bounce_memory = MEMORY_DEVICE,
                                        MPI_METHOD};
