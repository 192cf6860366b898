/* What one call leaves behind, in shared memory or on the wire, is never taken for another's. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/sums.h"

#include <stdlib.h>

/* With host buffers on the last rank, rank 1 can be done agreeing before its leader has mapped. */
static void member_runs_ahead(void)
{
    memory_t kind = world_rank == world_size - 1 ? MEMORY_HOST : MEMORY_DEVICE;
    sum_t on_gpu = sum_new(MEMORY_DEVICE, KIB);
    for (uint32_t round = 0; round < (uint32_t)option_number("rounds", 150); round++) {
        buffer_t sent[2], received[2];
        MPI_Request requests[2];
        for (int i = 0; i < 2; i++) {
            int count = 16 << i;
            sent[i] = buffer_new(kind, (size_t)count * sizeof(uint32_t));
            received[i] = buffer_new(kind, (size_t)world_size * sent[i].bytes);
            buffer_set_ramp(&sent[i], round + (uint32_t)(world_rank * count), 1);
        }
        sum_run(&on_gpu, MPI_COMM_WORLD, round);
        for (int i = 0; i < 2; i++)
            MPI_Iallgather(sent[i].data, 16 << i, MPI_UINT32_T, received[i].data, 16 << i,
                           MPI_UINT32_T, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 2; i++) {
            buffer_check_ramp(&received[i], round, 1);
            buffer_free(&sent[i]);
            buffer_free(&received[i]);
        }
    }
    sum_free(&on_gpu);
}

/* Needs fail_after. Rank 1 comes only after rank 0 has given up and freed the communicator. */
static void new_communicator_after_failure(void)
{
    MPI_Comm comm;
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * KIB);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    errors_record(comm);
    if (world_rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_ERROR(sum_call(&sum, comm), MPI_ERR_OTHER);
    MPI_Comm_free(&comm);
    if (world_rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int call = 0; call < 20; call++)
        sum_once(comm, MEMORY_HOST, 64, NULL);
    MPI_Comm_free(&comm);
    sum_free(&sum);
}

/* Run it first. An empty std::vector gives such a rank, and it must not wait for the root. */
static void null_with_no_count(void)
{
    int number = 7, gathered = 0;
    if (world_rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Gatherv(world_rank == 0 ? &number : NULL, world_rank == 0, MPI_INT, &gathered,
                (int[]){1, 0}, (int[]){0, 1}, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank == 1)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    CHECK(world_rank > 0 || gathered == number, "the root has gathered %d", gathered);
}

/* That is not legal MPI, but Open MPI lets it pass. Only the receiver takes it for a large call. */
static void receiver_gives_more_room(void)
{
    MPI_Comm comm;
    char *text = test_allocate(2 * AGREED_BYTES, 1);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (char call = 1; call <= 3; call++) {
        *text = (char)(world_rank == 0 ? call : 0);
        MPI_Bcast(text, world_rank > 0 && call == 3 ? 2 * AGREED_BYTES : 8, MPI_CHAR, 0, comm);
        CHECK(*text == call, "call %d has brought %d", call, *text);
    }
    sum_once(comm, MEMORY_DEVICE, 4 * KIB, expected_route());
    MPI_Comm_free(&comm);
    free(text);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"null-with-no-count", null_with_no_count},
        {"receiver-gives-more-room", receiver_gives_more_room},
        {"member-runs-ahead", member_runs_ahead},
        {"new-communicator-after-failure", new_communicator_after_failure}};
    return test_main(argc, argv, cases, LENGTH(cases));
}
