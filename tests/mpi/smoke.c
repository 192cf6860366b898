/* The least that a working install does: Allreduce and Bcast on device buffers. */
#include "tests/mpi/support/sums.h"

static const size_t sizes[] = {4 * MIB, 16, 64 * KIB + 4};

/* Size thresholds may stage the smaller messages. */
static const char *route_for(size_t bytes)
{
    return bytes == sizes[0] ? expected_route() : "any";
}

static void allreduce(void)
{
    for (int i = 0; i < LENGTH(sizes); i++)
        sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, sizes[i], route_for(sizes[i]));
}

static void bcast(void)
{
    for (int i = 0; i < LENGTH(sizes); i++) {
        int root = (i + 1) % world_size;
        buffer_t buffer = buffer_new(MEMORY_DEVICE, sizes[i]);
        buffer_set_ramp(&buffer, (uint32_t)world_rank, 3);
        routes_t before = routes_now();
        MPI_Bcast(buffer.data, (int)sizes[i], MPI_BYTE, root, MPI_COMM_WORLD);
        CHECK_ROUTE(before, route_for(sizes[i]), world_size > 1);
        buffer_check_ramp(&buffer, (uint32_t)root, 3);
        buffer_free(&buffer);
    }
}

static void point_to_point(void)
{
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    for (int i = 0; i < LENGTH(sizes); i++) {
        sum_t pair = sum_new(MEMORY_DEVICE, sizes[i]);
        buffer_set_ramp(&pair.send, (uint32_t)world_rank, 5);
        MPI_Sendrecv(pair.send.data, pair.count, MPI_UINT32_T, next, 0, pair.receive.data,
                     pair.count, MPI_UINT32_T, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        buffer_check_ramp(&pair.receive, (uint32_t)previous, 5);
        sum_free(&pair);
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"allreduce", allreduce}, {"bcast", bcast}, {"point-to-point", point_to_point}};
    test_start(argc, argv, MPI_THREAD_SINGLE);
    test_run_cases(cases, option_number("point-to-point", 0) ? 3 : 2);
    return MPI_Finalize();
}
