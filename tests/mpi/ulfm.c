/* Under `mpirun --with-ft ulfm`, a rank's death or a revoke ends a collective with an error on the
 * other ranks. A rank dies in all cases but `revoke`: name one.
 *
 *   --victim=RANK  who dies or revokes      --nonblocking      --host  host buffers, and no CUDA
 *   --cold         on a communicator that has had no collective yet
 */
#include "tests/mpi/support/start.h"
#include "tests/mpi/support/sums.h"

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifdef OMPI_HAVE_MPI_EXT_FTMPI

enum {
    LATE_US = 200000
};

static MPI_Comm comm;
static sum_t sum;

static bool is_victim(void)
{
    return world_rank == option_number("victim", 0);
}

static void set_up(void)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sum = sum_new(chosen_memory(), 64 * KIB);
    if (!option_number("cold", 0)) {
        bool on_device = chosen_memory() == MEMORY_DEVICE;
        sum_once(comm, chosen_memory(), AGREED_BYTES, on_device ? expected_route() : NULL);
        sum_run(&sum, comm, 0);
    }
    sum_load(&sum, comm, 1);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    /* Nobody may be in an earlier call when the victim acts. Unlike a barrier, this survives it. */
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1});
}

static int start(MPI_Request *request)
{
    return MPI_Iallreduce(sum.send.data, sum.receive.data, sum.count, MPI_UINT32_T, MPI_SUM, comm,
                          request);
}

static int call(void)
{
    MPI_Request request;
    if (!option_number("nonblocking", 0))
        return sum_call(&sum, comm);
    int error = start(&request);
    return error == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : error;
}

static void check_released(int error)
{
    int class;
    MPI_Error_class(error, &class);
    CHECK(class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED,
          "the call gave error class %d, not MPI_ERR_PROC_FAILED or MPI_ERR_REVOKED", class);
}

/* The survivors carry on, as a program that asks for fault tolerance would. */
static void recover(void)
{
    MPI_Comm survivors;
    int rank;
    test_note("recovering");
    CHECK(MPIX_Comm_shrink(comm, &survivors) == MPI_SUCCESS, "MPIX_Comm_shrink failed");
    sum_once(survivors, chosen_memory(), AGREED_BYTES, NULL);
    sum_free(&sum);
    /* mpirun's exit status is 0 if one rank's is, so the runner looks for this line. */
    int all_here = 1;
    CHECK(MPIX_Comm_agree(survivors, &all_here) == MPI_SUCCESS, "another rank has failed");
    MPI_Comm_rank(survivors, &rank);
    MPI_Comm_size(survivors, &all_here);
    if (rank == 0)
        printf("%d ranks recovered\n", all_here);
    MPI_Comm_free(&survivors);
    MPI_Comm_free(&comm);
}

static void die(int unused)
{
    (void)unused;
    raise(SIGKILL);
}

static void dies_before(void)
{
    set_up();
    if (is_victim())
        die(0);
    usleep(LATE_US);
    check_released(call());
    recover();
}

static void dies_while_awaited(void)
{
    set_up();
    if (is_victim()) {
        usleep(LATE_US);
        die(0);
    }
    check_released(call());
    recover();
}

/* At any point of a call. The calls that still succeed must be right. */
static void dies_inside(void)
{
    set_up();
    signal(SIGALRM, die);
    if (is_victim())
        ualarm(LATE_US, 0);
    int error;
    for (uint32_t salt = 2; (error = call()) == MPI_SUCCESS; salt++) {
        sum_check(&sum);
        sum_load(&sum, comm, salt);
    }
    check_released(error);
    recover();
}

static void revoked(void)
{
    set_up();
    if (is_victim()) {
        usleep(LATE_US);
        MPIX_Comm_revoke(comm);
    } else {
        check_released(call());
    }
    recover();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"dies-before", dies_before},
                                        {"dies-while-awaited", dies_while_awaited},
                                        {"dies-inside", dies_inside},
                                        {"revoke", revoked}};
    return test_main_or_host(argc, argv, cases, LENGTH(cases));
}

#else

int main(void)
{
    test_skip("this Open MPI has no ULFM");
}

#endif
