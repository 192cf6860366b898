/* The data of a ping-pong or a halo, moved by one-sided calls, and what windows cost by existing.
 */
#include "tools/bench/worker/exchange.h"
#include "tools/bench/worker/gpu.h"
#include "tools/bench/worker/job.h"
#include "tools/bench/worker/methods.h"

/* Open MPI 4.1 gets no plug-in for windows. */
static bool expose(entry_t *entry, const buffer_t *buffer)
{
    entry->window = MPI_WIN_NULL;
    if (OMPI_MAJOR_VERSION < 5)
        return false;
    MPI_Win_create(buffer->address, (MPI_Aint)pattern_span(&buffer->pattern),
                   (int)buffer->pattern.element, MPI_INFO_NULL, entry->call.comm, &entry->window);
    return true;
}

static bool expose_output(entry_t *entry)
{
    return expose(entry, &entry->output);
}

static bool expose_input(entry_t *entry)
{
    return expose(entry, &entry->input);
}

static bool lock_output(entry_t *entry)
{
    return expose_output(entry) && MPI_Win_lock_all(0, entry->window) == MPI_SUCCESS;
}

static bool lock_input(entry_t *entry)
{
    return expose_input(entry) && MPI_Win_lock_all(0, entry->window) == MPI_SUCCESS;
}

static size_t window_bytes(const entry_t *entry)
{
    return pattern_span(&entry->input.pattern);
}

static bool allocate_and_lock(entry_t *entry)
{
    entry->window = MPI_WIN_NULL;
    if (OMPI_MAJOR_VERSION < 5)
        return false;
    MPI_Win_allocate((MPI_Aint)window_bytes(entry), (int)entry->input.pattern.element,
                     MPI_INFO_NULL, entry->call.comm, &entry->window_memory, &entry->window);
    return MPI_Win_lock_all(0, entry->window) == MPI_SUCCESS;
}

static void fill_window(entry_t *entry)
{
    gpu_copy(entry->window_memory, entry->call.input, window_bytes(entry));
    bare_barrier();
}

static void read_window(entry_t *entry)
{
    bare_barrier();
    gpu_copy(entry->call.output, entry->window_memory, window_bytes(entry));
}

static void free_window(entry_t *entry)
{
    if (entry->window != MPI_WIN_NULL)
        MPI_Win_free(&entry->window);
}

static void unlock_and_free(entry_t *entry)
{
    if (entry->window != MPI_WIN_NULL)
        MPI_Win_unlock_all(entry->window);
    free_window(entry);
}

/* Ranks 0 and 1 take turns, with a barrier between them as in the floor. */
static void take_turns(entry_t *entry, void (*turn)(const entry_t *entry, int peer))
{
    for (int leg = 0; leg < 2 * entry->round_trips; leg++) {
        if (leg > 0)
            bare_barrier();
        if (leg % 2 == job.rank)
            turn(entry, 1 - job.rank);
    }
}

static void put(const entry_t *entry, int peer)
{
    const call_t *call = &entry->call;
    MPI_Put(call->input, call->count, call->type, peer, 0, call->count, call->type, entry->window);
    MPI_Win_flush(peer, entry->window);
}

static void get(const entry_t *entry, int peer)
{
    const call_t *call = &entry->call;
    MPI_Get(call->output, call->count, call->type, peer, 0, call->count, call->type, entry->window);
    MPI_Win_flush(peer, entry->window);
}

static void copy_down(const entry_t *entry, int peer)
{
    (void)peer;
    CUDA(cuMemcpy, (CUdeviceptr)entry->window_memory, (CUdeviceptr)entry->call.input,
         window_bytes(entry));
}

/* From pageable memory, cuMemcpy returns before its last part has arrived. */
static void copy_up(const entry_t *entry, int peer)
{
    (void)peer;
    CUDA(cuMemcpy, (CUdeviceptr)entry->call.output, (CUdeviceptr)entry->window_memory,
         window_bytes(entry));
    CUDA(cuStreamSynchronize, NULL);
}

static void run_put(entry_t *entry)
{
    take_turns(entry, put);
}

static void run_get(entry_t *entry)
{
    take_turns(entry, get);
}

static void run_copy_down(entry_t *entry)
{
    take_turns(entry, copy_down);
}

static void run_copy_up(entry_t *entry)
{
    take_turns(entry, copy_up);
}

static void run_fence(entry_t *entry)
{
    const call_t *call = &entry->call;
    const exchange_t *exchange = call->exchange;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, entry->window);
    for (int i = 0; i < exchange->message_count; i++) {
        const message_t *message = &exchange->messages[i];
        MPI_Put((char *)call->input + (size_t)message->from * entry->input.pattern.element,
                call->count, call->type, receiver_of(exchange, message), message->to, call->count,
                call->type, entry->window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, entry->window);
}

static void run_many_puts(entry_t *entry)
{
    const call_t *call = &entry->call;
    int target = receiver_of(call->exchange, call->exchange->messages);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, entry->window);
    for (size_t first = 0; first < entry->parts * entry->count; first += entry->count)
        MPI_Put((char *)call->input + first * entry->input.pattern.element, call->count, call->type,
                target, (MPI_Aint)first, call->count, call->type, entry->window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, entry->window);
}

static void run_many_gets(entry_t *entry)
{
    const call_t *call = &entry->call;
    int target = sender_of(call->exchange, call->exchange->messages);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, entry->window);
    for (size_t first = 0; first < entry->parts * entry->count; first += entry->count)
        MPI_Get((char *)call->output + first * entry->input.pattern.element, call->count,
                call->type, target, (MPI_Aint)first, call->count, call->type, entry->window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, entry->window);
}

static void make_and_free(entry_t *entry)
{
    static char memory[4096];
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, job.host_comm, &entry->window);
    MPI_Win_free(&entry->window);
}

static MPI_Win idle_windows[300];

static bool make_idle_windows(entry_t *entry)
{
    (void)entry;
    for (size_t i = 0; i < COUNT_OF(idle_windows); i++)
        MPI_Win_create_dynamic(MPI_INFO_NULL, job.host_comm, &idle_windows[i]);
    return true;
}

static void free_idle_windows(entry_t *entry)
{
    (void)entry;
    for (size_t i = 0; i < COUNT_OF(idle_windows); i++)
        MPI_Win_free(&idle_windows[i]);
}

const method_t new_window_method = {.name = "new-window", .run = make_and_free};
const method_t idle_windows_method = {.name = "idle-windows",
                                      .run = run_mpi,
                                      .set_up = make_idle_windows,
                                      .tear_down = free_idle_windows,
                                      MPI_METHOD};
const method_t put_method = {
    .name = "put", .run = run_put, .set_up = lock_output, .tear_down = unlock_and_free, MPI_METHOD};
const method_t get_method = {
    .name = "get", .run = run_get, .set_up = lock_input, .tear_down = unlock_and_free, MPI_METHOD};
#define ALLOCATED .set_up = allocate_and_lock, .tear_down = unlock_and_free
const method_t put_allocated_method = {
    .name = "put-allocated", .run = run_put, .tidy = read_window, ALLOCATED, MPI_METHOD};
const method_t get_allocated_method = {
    .name = "get-allocated", .run = run_get, .begin_round = fill_window, ALLOCATED, MPI_METHOD};
const method_t copy_down_method = {.name = "copy-down", .run = run_copy_down, ALLOCATED};
const method_t copy_up_method = {
    .name = "copy-up", .run = run_copy_up, .begin_round = fill_window, ALLOCATED};
const method_t many_puts_method = {.name = "many-puts",
                                   .run = run_many_puts,
                                   .set_up = expose_output,
                                   .tear_down = free_window,
                                   MPI_METHOD};
const method_t many_gets_method = {.name = "many-gets",
                                   .run = run_many_gets,
                                   .set_up = expose_input,
                                   .tear_down = free_window,
                                   MPI_METHOD};
const method_t fence_method = {.name = "fence",
                               .run = run_fence,
                               .set_up = expose_output,
                               .tear_down = free_window,
                               MPI_METHOD};
