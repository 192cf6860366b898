/* Collectives on a communicator while its MPI_Comm_idup is under way. Some ranks wait for the
 * duplicate before the collective, and the others after it.
 *
 *   --host  host buffers only, and no CUDA
 */
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"

/* Starts the duplicate, and completes it and the sum in this rank's order. */
typedef void order_t(MPI_Comm parent, MPI_Comm *child, const sum_t *sum, bool child_first);

static void run_round(order_t *order, size_t bytes, int earlier_calls, int parity)
{
    MPI_Comm parent, child;
    sum_t sum = sum_new(chosen_memory(), bytes);
    test_note("%zu bytes, after %d calls", bytes, earlier_calls);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    for (int call = 0; call < earlier_calls; call++)
        sum_run(&sum, parent, (uint32_t)call);
    sum_load(&sum, parent, 100);
    order(parent, &child, &sum, world_rank % 2 == parity);
    sum_check(&sum);
    sum_run(&sum, child, 200);
    MPI_Comm_free(&child);
    MPI_Comm_free(&parent);
    sum_free(&sum);
}

static void run_rounds(order_t *order)
{
    for (int earlier_calls = 0; earlier_calls < 5; earlier_calls++) {
        run_round(order, 8, earlier_calls, 1);
        run_round(order, 16 * KIB, earlier_calls, 0);
    }
    run_round(order, AGREED_BYTES, 0, 1);
}

static void idup_then_call(MPI_Comm parent, MPI_Comm *child, const sum_t *sum, bool child_first)
{
    MPI_Request idup;
    MPI_Comm_idup(parent, child, &idup);
    if (child_first)
        MPI_Wait(&idup, MPI_STATUS_IGNORE);
    sum_call(sum, parent);
    MPI_Wait(&idup, MPI_STATUS_IGNORE);
}

static void start_then_idup(MPI_Comm parent, MPI_Comm *child, const sum_t *sum, bool child_first)
{
    MPI_Request requests[2];
    sum_start(sum, parent, &requests[0]);
    MPI_Comm_idup(parent, child, &requests[1]);
    MPI_Wait(&requests[child_first], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[!child_first], MPI_STATUS_IGNORE);
}

static void idup_then_start(MPI_Comm parent, MPI_Comm *child, const sum_t *sum, bool child_first)
{
    MPI_Request idup, request;
    MPI_Comm_idup(parent, child, &idup);
    if (child_first)
        MPI_Wait(&idup, MPI_STATUS_IGNORE);
    sum_start(sum, parent, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&idup, MPI_STATUS_IGNORE);
}

static void blocking(void)
{
    run_rounds(idup_then_call);
}

static void nonblocking_before(void)
{
    run_rounds(start_then_idup);
}

/* libnbc mixes up such a call with the duplicate's own, so it must take a GPU route. */
static void nonblocking_after(void)
{
    run_round(idup_then_start, AGREED_BYTES, 0, 1);
    run_round(idup_then_start, AGREED_BYTES, 2, 0);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"blocking", blocking},
                                        {"nonblocking-before", nonblocking_before},
                                        {"nonblocking-after", nonblocking_after}};
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}
