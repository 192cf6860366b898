/* Rank 0 sends far more small messages than rank 1 has room for. CUDA starts after MPI_Init. */
#include "tests/mpi/support/memory.h"
#include "tests/mpi/support/outside.h"

#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum {
    BYTES = 8,
    BEYOND_16_BITS = 70000 /* with which pml/ob1 numbers messages */
};

static buffer_t numbered(memory_t kind, int messages)
{
    buffer_t buffer = buffer_new(kind, (size_t)messages * BYTES);
    buffer_set_ramp(&buffer, 0, 1);
    return buffer;
}

static void receive_late(int messages)
{
    buffer_t received = buffer_new(MEMORY_HOST, (size_t)messages * BYTES);
    sleep(1);
    for (size_t at = 0; at < received.bytes; at += BYTES)
        MPI_Recv(received.data + at, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    buffer_check_ramp(&received, 0, 1);
    buffer_free(&received);
}

static void blocking_sends(void)
{
    buffer_t sent = numbered(MEMORY_DEVICE, BEYOND_16_BITS);
    if (world_rank == 1)
        receive_late(BEYOND_16_BITS);
    for (size_t at = 0; world_rank == 0 && at < sent.bytes; at += BYTES)
        MPI_Send(sent.data + at, BYTES, MPI_BYTE, 1, 0, WORLD);
    MPI_Barrier(WORLD);
    buffer_free(&sent);
}

/* The first few are device messages, and host messages must not overtake those that still wait. */
static void mixed_nonblocking_sends(void)
{
    const size_t from_device = (size_t)3000 * BYTES;
    buffer_t device = numbered(MEMORY_DEVICE, BEYOND_16_BITS);
    buffer_t host = numbered(MEMORY_HOST, BEYOND_16_BITS);
    MPI_Request *requests = test_allocate(BEYOND_16_BITS, sizeof(MPI_Request));
    if (world_rank == 1)
        receive_late(BEYOND_16_BITS);
    for (size_t at = 0; world_rank == 0 && at < host.bytes; at += BYTES)
        MPI_Isend((at < from_device ? device.data : host.data) + at, BYTES, MPI_BYTE, 1, 0, WORLD,
                  &requests[at / BYTES]);
    MPI_Waitall(world_rank == 0 ? BEYOND_16_BITS : 0, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
    free(requests);
    buffer_free(&device);
    buffer_free(&host);
}

static void completed_sends_need_no_further_call(void)
{
    enum {
        MESSAGES = 3000
    };
    MPI_Win window;
    _Atomic int *received = shared_counter(&window);
    buffer_t sent = numbered(MEMORY_DEVICE, MESSAGES);
    for (size_t at = 0; world_rank == 0 && at < sent.bytes; at += BYTES)
        MPI_Send(sent.data + at, BYTES, MPI_BYTE, 1, 0, WORLD);
    if (world_rank == 1) {
        receive_late(MESSAGES);
        ++*received;
    }
    test_note("waiting outside MPI for messages that have been sent");
    await(received, 1);
    buffer_free(&sent);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"blocking", blocking_sends},
                                        {"mixed", mixed_nonblocking_sends},
                                        {"completed", completed_sends_need_no_further_call}};
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
