/* Requests run while the program makes no MPI calls, and lone calls of threaded programs lock
 * early. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

#include <pthread.h>
#include <unistd.h>

enum {
    REQUESTS = 3,
    MOST_LOOKS = 20000
};

/* Looks at a receive buffer before the wait, which only a test may do. */
static void await_without_mpi(const sum_t *sum, CUstream stream)
{
    uint32_t last = UINT32_MAX;
    CUdeviceptr address = device_address(sum->receive.data) + sum->receive.bytes - sizeof last;
    for (int looks = 0; last == UINT32_MAX; looks++) {
        CHECK(looks < MOST_LOOKS, "a request has not run without MPI calls");
        usleep(1000);
        CU(cuMemcpyDtoHAsync(&last, address, sizeof last, stream));
        CU(cuStreamSynchronize(stream));
    }
}

/* The first round sets the route up, which only an MPI call can. */
static void run_rounds(size_t bytes, bool persistent)
{
    CUstream stream;
    sum_t sums[REQUESTS];
    MPI_Request requests[REQUESTS];
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < REQUESTS; i++) {
        sums[i] = sum_new(MEMORY_DEVICE, bytes);
        if (persistent)
            PERSISTENT(Allreduce)
        (sums[i].send.data, sums[i].receive.data, sums[i].count, MPI_UINT32_T, MPI_SUM,
         MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    }
    for (int round = 0; round < 2 + world_size; round++) {
        for (int i = 0; i < REQUESTS; i++)
            sum_load(&sums[i], MPI_COMM_WORLD, (uint32_t)(round * REQUESTS + i));
        routes_t before = routes_now();
        /* Each rank is the last in turn, once so late that the others' threads have slowed down. */
        if (round % world_size == world_rank)
            usleep(round == 1 ? 150000 : 3000);
        for (int i = 0; i < REQUESTS; i++)
            if (persistent)
                MPI_Start(&requests[i]);
            else
                sum_start(&sums[i], MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; round > 0 && i < REQUESTS; i++)
            await_without_mpi(&sums[i], stream);
        MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
        CHECK_ROUTE(before, expected_route(), REQUESTS);
        for (int i = 0; i < REQUESTS; i++)
            sum_check(&sums[i]);
    }
    for (int i = 0; i < REQUESTS; i++) {
        if (persistent)
            MPI_Request_free(&requests[i]);
        sum_free(&sums[i]);
    }
    CU(cuStreamDestroy(stream));
}

static void requests_run(void)
{
    run_rounds(16 * KIB, false);
    run_rounds(MIB, false);
    run_rounds(16 * KIB, true);
}

/* The runner reads from the trace of states that no call agrees on the lock apart. */
static void one_thread(void)
{
    for (int i = 0; i < 3; i++)
        sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 64 * KIB, expected_route());
}

static void *sum_on(void *comm)
{
    gpu_use(gpu_device());
    usleep(100000);
    sum_once(*(MPI_Comm *)comm, MEMORY_DEVICE, 64 * KIB, NULL);
    return NULL;
}

/* Rank 0 reserves the lock for a call that rank 1 joins only after another, which needs it too. */
static void second_thread(void)
{
    MPI_Comm other = world_copy();
    prime(other);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, sum_on, &other) == 0, "no thread");
    if (world_rank != 0)
        pthread_join(thread, NULL);
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 64 * KIB, NULL);
    if (world_rank == 0)
        pthread_join(thread, NULL);
    sum_once(other, MEMORY_DEVICE, 64 * KIB, expected_route());
    MPI_Comm_free(&other);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"requests-run", requests_run},
                                        {"one-thread", one_thread},
                                        {"second-thread", second_thread}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
