/* Calls that two ranks stage without having agreed on a route. */
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/call.h"

/* Its next call, the third, does not look for device buffers. */
static MPI_Comm after_host_calls(void)
{
    MPI_Comm comm;
    double number = 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Bcast(&number, 1, MPI_DOUBLE, 0, comm);
    MPI_Bcast(&number, 1, MPI_DOUBLE, 0, comm);
    return comm;
}

static MPI_Comm line(bool periodic)
{
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){periodic}, 0, &comm);
    return comm;
}

/* The missing neighbour's block is at the same place as the real one's. */
static void absent_neighbour(void)
{
    MPI_Comm comm = line(false);
    sum_t pair = sum_new(MEMORY_DEVICE, KIB);
    buffer_set_ramp(&pair.send, (uint32_t)world_rank, 3);
    buffer_set_ramp(&pair.receive, 99, 0);
    MPI_Neighbor_allgatherv(pair.send.data, pair.count, MPI_UINT32_T, pair.receive.data,
                            (int[]){pair.count, pair.count}, (int[]){0, 0}, MPI_UINT32_T, comm);
    buffer_check_ramp(&pair.receive, 1 - (uint32_t)world_rank, 3);
    sum_free(&pair);
    MPI_Comm_free(&comm);
}

static void blocks_in_two_memories(void)
{
    MPI_Comm comm = line(true);
    sum_t device = sum_new(MEMORY_DEVICE, KIB), host = sum_new(MEMORY_HOST, KIB);
    MPI_Aint from[] = {(MPI_Aint)device.send.data, (MPI_Aint)host.send.data};
    MPI_Aint to[] = {(MPI_Aint)device.receive.data, (MPI_Aint)host.receive.data};
    int counts[] = {device.count, host.count};
    MPI_Datatype types[] = {MPI_UINT32_T, MPI_UINT32_T};
    buffer_set_ramp(&device.send, (uint32_t)world_rank, 5);
    buffer_set_ramp(&host.send, (uint32_t)world_rank, 5);
    MPI_Neighbor_alltoallw(MPI_BOTTOM, counts, from, types, MPI_BOTTOM, counts, to, types, comm);
    buffer_check_ramp(&device.receive, 1 - (uint32_t)world_rank, 5);
    buffer_check_ramp(&host.receive, 1 - (uint32_t)world_rank, 5);
    sum_free(&device);
    sum_free(&host);
    MPI_Comm_free(&comm);
}

/* Rank 0 sends itself over 2 GiB, so that the next block's offset fits in no int. */
static void alltoallw_over_2_gib(void)
{
    MPI_Comm comm = after_host_calls();
    MPI_Aint own = world_rank == 0 ? 2049 * (MPI_Aint)MIB : 0;
    buffer_t buffer = buffer_new(MEMORY_DEVICE, (size_t)own + sizeof(int));
    MPI_Datatype types[2];
    MPI_Type_contiguous((int)(own / 8), MPI_DOUBLE, &types[world_rank]);
    MPI_Type_create_hindexed_block(1, 1, &own, MPI_INT, &types[1 - world_rank]);
    MPI_Type_commit(&types[0]);
    MPI_Type_commit(&types[1]);
    int number = 10 + world_rank;
    buffer_write(&buffer, (size_t)own, &number, sizeof number);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, buffer.data, (int[]){1, 1}, (int[]){0, 0}, types,
                  comm);
    buffer_read(&buffer, (size_t)own, &number, sizeof number);
    CHECK(number == 11 - world_rank, "received %d", number);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
    buffer_free(&buffer);
    MPI_Comm_free(&comm);
}

static void host_rank_frees_communicator(void)
{
    MPI_Comm comm = after_host_calls();
    MPI_Request request;
    sum_t sum = sum_new(world_rank == 0 ? MEMORY_DEVICE : MEMORY_HOST, 64 * KIB);
    sum_load(&sum, comm, 7);
    sum_start(&sum, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_check(&sum);
    sum_free(&sum);
}

/* Rank 0 must wait in the init call, while MPI_Comm_idup makes collectives of its own. */
static void init_behind_idup(void)
{
    MPI_Comm comm, copy;
    MPI_Request requests[3];
    double first = 1, second = 2;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_DOUBLE, MPI_SUM, comm, &requests[0]);
    if (world_rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Comm_idup(comm, &copy, &requests[1]);
    PERSISTENT(Allreduce)
    (MPI_IN_PLACE, &second, 1, MPI_DOUBLE, MPI_SUM, comm, MPI_INFO_NULL, &requests[2]);
    MPI_Start(&requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(first == 2 && second == 4, "the sums are %g and %g", first, second);
    MPI_Request_free(&requests[2]);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"absent-neighbour", absent_neighbour},
        {"blocks-in-two-memories", blocks_in_two_memories},
        {"alltoallw-over-2-gib", alltoallw_over_2_gib},
        {"host-rank-frees-communicator", host_rank_frees_communicator},
        {"init-behind-idup", init_behind_idup}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
