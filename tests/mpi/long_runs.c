/* What the plug-in does depends on the calls that came before, but no history may defeat it. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/team.h"

#include <stdlib.h>

enum {
    TO_NOTICE = 400, /* iterations that a loop may stage */
    JUDGED = 70,
    ON_THE_GPU = 20000, /* outstanding requests */
    IN_LIBNBC = 3000    /* fewer, since its own cost grows with their square */
};

typedef struct {
    MPI_Comm comm;
    sum_t device, host;
    int period;
} loop_t;

static void iterate(const loop_t *loop)
{
    sum_call(&loop->device, loop->comm);
    for (int call = 1; call < loop->period; call++)
        sum_call(&loop->host, loop->comm);
}

/* The device call is too small to be agreed on for its size alone. */
static void run_loop(int period, int host_calls_first)
{
    loop_t loop = {.comm = world_copy(),
                   .device = sum_new(MEMORY_DEVICE, 16 * KIB),
                   .host = sum_new(MEMORY_HOST, 8),
                   .period = period};
    test_note("one device call in %d, after %d host calls", period, host_calls_first);
    for (int call = 0; call < host_calls_first; call++)
        sum_run(&loop.host, loop.comm, (uint32_t)call);
    sum_load(&loop.device, loop.comm, 1);
    for (int i = 0; i < TO_NOTICE; i++)
        iterate(&loop);

    sum_load(&loop.device, loop.comm, 2);
    sum_load(&loop.host, loop.comm, 3);
    routes_t before = routes_now();
    for (int i = 0; i < JUDGED; i++)
        iterate(&loop);
    CHECK_ROUTE(before, expected_route(), JUDGED);
    sum_check(&loop.device);
    sum_check(&loop.host);
    sum_free(&loop.device);
    sum_free(&loop.host);
    MPI_Comm_free(&loop.comm);
}

static void periods(void)
{
    static const int lengths[] = {2, 3, 4, 8, 64};
    for (int i = 0; i < LENGTH(lengths); i++) {
        run_loop(lengths[i], 2);
        run_loop(lengths[i], 101);
    }
}

/* Each call sums its own four words of one long buffer. */
static void start_many(memory_t memory, int calls)
{
    const int words = 4;
    const size_t bytes = words * sizeof(uint32_t);
    MPI_Request *requests = test_allocate((size_t)calls, sizeof(MPI_Request));
    sum_t sum = sum_new(memory, (size_t)calls * bytes);
    sum_load(&sum, world->comm, 1);
    for (size_t i = 0; i < (size_t)calls; i++)
        MPI_Iallreduce(sum.send.data + i * bytes, sum.receive.data + i * bytes, words, MPI_UINT32_T,
                       MPI_SUM, world->comm, &requests[i]);
    MPI_Waitall(calls, requests, MPI_STATUSES_IGNORE);
    sum_check(&sum);
    sum_free(&sum);
    free(requests);
}

static void outstanding_on_device(void)
{
    int calls = (int)option_number("calls", ON_THE_GPU);
    routes_t before = routes_now();
    start_many(MEMORY_DEVICE, calls);
    CHECK_ROUTE(before, expected_route(), calls);
}

static void outstanding_on_host(void)
{
    start_many(MEMORY_HOST, (int)option_number("calls", IN_LIBNBC));
}

static void outstanding_on_either(void)
{
    start_many(world_rank % 2 ? MEMORY_HOST : MEMORY_DEVICE,
               (int)option_number("calls", IN_LIBNBC));
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"periods", periods},
                                        {"outstanding-on-device", outstanding_on_device},
                                        {"outstanding-on-host", outstanding_on_host},
                                        {"outstanding-on-either", outstanding_on_either}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
