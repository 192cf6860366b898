#include "tests/mpi/support/sums.h"

sum_t sum_new(memory_t kind, size_t bytes)
{
    return (sum_t){.send = buffer_new(kind, bytes),
                   .receive = buffer_new(kind, bytes),
                   .count = (int)(bytes / sizeof(uint32_t))};
}

void sum_free(sum_t *sum)
{
    buffer_free(&sum->send);
    buffer_free(&sum->receive);
}

void sum_load(sum_t *sum, MPI_Comm comm, uint32_t salt)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &sum->size);
    sum->salt = salt;
    buffer_set_ramp(&sum->send, salt + (uint32_t)rank, (uint32_t)rank + 1);
    buffer_set_ramp(&sum->receive, UINT32_MAX, 0);
}

int sum_call(const sum_t *sum, MPI_Comm comm)
{
    return MPI_Allreduce(sum->send.data, sum->receive.data, sum->count, MPI_UINT32_T, MPI_SUM,
                         comm);
}

void sum_start(const sum_t *sum, MPI_Comm comm, MPI_Request *request)
{
    MPI_Iallreduce(sum->send.data, sum->receive.data, sum->count, MPI_UINT32_T, MPI_SUM, comm,
                   request);
}

void sum_check(const sum_t *sum)
{
    uint32_t size = (uint32_t)sum->size, ranks_added = size * (size - 1) / 2;
    buffer_check_ramp(&sum->receive, size * sum->salt + ranks_added, ranks_added + size);
}

void sum_run(sum_t *sum, MPI_Comm comm, uint32_t salt)
{
    sum_load(sum, comm, salt);
    int error = sum_call(sum, comm);
    CHECK(error == MPI_SUCCESS, "MPI_Allreduce returned error %d", error);
    sum_check(sum);
}

void sum_repeat(sum_t *sum, MPI_Comm comm)
{
    for (long call = 0; call < option_number("repeats", 1); call++)
        sum_run(sum, comm, 1 + 100 * (uint32_t)call);
}

void sum_once(MPI_Comm comm, memory_t kind, size_t bytes, const char *route)
{
    sum_t sum = sum_new(kind, bytes);
    routes_t before = route ? routes_now() : (routes_t){0};
    sum_run(&sum, comm, (uint32_t)bytes);
    if (route)
        CHECK_ROUTE(before, route, 1);
    sum_free(&sum);
}

void prime(MPI_Comm comm)
{
    sum_once(comm, MEMORY_DEVICE, AGREED_BYTES, NULL);
}
