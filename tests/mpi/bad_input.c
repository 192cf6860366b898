/* Wrong calls get an error on every rank, write nothing, and leave the communicator usable.
 * The last rank is the one that differs. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

/* A multiple of the driver's granule, so that nothing valid follows the buffers. */
#define BYTES (2 * MIB)

static bool is_odd_one(void)
{
    return world_rank == world_size - 1;
}

static call_t plain_call(collective_t collective, int count)
{
    call_t call = {.collective = collective, .op = MPI_SUM};
    for (int i = 0; i < world_size; i++) {
        call.receive.counts[i] = count;
        call.receive.places[i] = i * count;
        call.receive.types[i] = MPI_UINT32_T;
    }
    call.send = call.receive;
    return call;
}

static int make_and_wait(const call_t *call, form_t form, const sum_t *buffers)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error =
        call_make(call, form, buffers->send.data, buffers->receive.data, MPI_COMM_WORLD, &request);
    if (error == MPI_SUCCESS && form == PERSISTENT)
        error = MPI_Start(&request);
    if (error == MPI_SUCCESS)
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    return error;
}

static void refuse(const call_t *call, int class, size_t bytes)
{
    sum_t buffers = sum_new(MEMORY_DEVICE, bytes);
    errors_record(MPI_COMM_WORLD);
    buffer_set_ramp(&buffers.send, 7, 1);
    buffer_set_ramp(&buffers.receive, (uint32_t)world_rank, 3);
    for (form_t form = 0; form < FORMS; form++) {
        test_note("%s %s", form_name(form), collective_name(call->collective));
        CHECK_ERROR(make_and_wait(call, form, &buffers), class);
        sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 4 * KIB, expected_route());
    }
    buffer_check_ramp(&buffers.send, 7, 1);
    buffer_check_ramp(&buffers.receive, (uint32_t)world_rank, 3);
    sum_free(&buffers);
}

static void collectives_differ(void)
{
    call_t call = plain_call(is_odd_one() ? BCAST : ALLREDUCE, 1000);
    refuse(&call, MPI_ERR_OTHER, BYTES);
}

static void roots_differ(void)
{
    call_t call = plain_call(BCAST, 1000);
    call.root = is_odd_one();
    refuse(&call, MPI_ERR_ROOT, BYTES);
    call.collective = REDUCE;
    refuse(&call, MPI_ERR_ROOT, BYTES);
}

static void ops_differ(void)
{
    call_t call = plain_call(ALLREDUCE, 1000);
    call.op = is_odd_one() ? MPI_MAX : MPI_SUM;
    refuse(&call, MPI_ERR_OP, BYTES);
}

static void types_differ(void)
{
    call_t call = plain_call(ALLREDUCE, 1000);
    call.receive.types[0] = is_odd_one() ? MPI_FLOAT : MPI_UINT32_T;
    refuse(&call, MPI_ERR_OP, BYTES);
}

static void sizes_differ(void)
{
    static const collective_t collectives[] = {ALLREDUCE, BCAST, ALLGATHER};
    for (int i = 0; i < LENGTH(collectives); i++) {
        call_t call = plain_call(collectives[i], is_odd_one() ? 999 : 1000);
        refuse(&call, MPI_ERR_COUNT, BYTES);
    }
    call_t call = plain_call(ALLTOALLV, 1000);
    call.send.counts[0] += is_odd_one();
    refuse(&call, MPI_ERR_COUNT, BYTES);
}

static void count_past_allocation(void)
{
    const int words = BYTES / sizeof(uint32_t);
    size_t bytes = is_odd_one() ? BYTES : 2 * BYTES;
    call_t call = plain_call(ALLREDUCE, words + 1);
    refuse(&call, MPI_ERR_BUFFER, bytes);
    call = plain_call(ALLGATHERV, 1000);
    call.receive.places[0] = words - 999;
    refuse(&call, MPI_ERR_BUFFER, bytes);
}

/* The request is all that holds the communicator, whose handler must still get the error. */
static void communicator_is_freed(void)
{
    MPI_Comm comm;
    MPI_Request request;
    sum_t sum = sum_new(MEMORY_DEVICE, BYTES);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    errors_record(comm);
    sum.count -= is_odd_one();
    sum_start(&sum, comm, &request);
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    sum_free(&sum);
}

/* Needs coll_nccl_strict. */
static void strict(void)
{
    call_t call = plain_call(ALLREDUCE, 1000);
    call.op = operation_at(USER_COMMUTATIVE)->op;
    refuse(&call, MPI_ERR_UNSUPPORTED_OPERATION, BYTES);
    sum_once(MPI_COMM_WORLD, MEMORY_HOST, 4 * KIB, "pass");
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"collectives-differ", collectives_differ},
                                        {"roots-differ", roots_differ},
                                        {"ops-differ", ops_differ},
                                        {"types-differ", types_differ},
                                        {"sizes-differ", sizes_differ},
                                        {"count-past-allocation", count_past_allocation},
                                        {"communicator-is-freed", communicator_is_freed},
                                        {"strict", strict}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
