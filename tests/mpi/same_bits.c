/* The same call gives the same bits and takes a fast route, whatever calls came before it. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/call.h"

#include <stdlib.h>
#include <string.h>

/* Of such different magnitudes that any other order of adding gives other bits. */
static buffer_t floats_new(memory_t kind, int count)
{
    buffer_t buffer = buffer_new(kind, (size_t)count * sizeof(float));
    float *values = test_allocate((size_t)count, sizeof *values);
    uint64_t state = random_fork(1, (uint64_t)world_rank);
    for (int i = 0; i < count; i++)
        values[i] = (float)(random_below(&state, 2000001) - 1000000) /
                    (float)(1 + random_below(&state, 999));
    buffer_write(&buffer, 0, values, buffer.bytes);
    free(values);
    return buffer;
}

typedef struct {
    call_t call;
    form_t form;
    buffer_t send, receive;
    char *first; /* result */
} reduction_t;

static reduction_t reduction_new(collective_t collective, form_t form, memory_t kind, int count)
{
    reduction_t reduction = {.call = {.collective = collective, .op = MPI_SUM}, .form = form};
    bool scatters = collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK;
    for (int i = 0; i < world_size; i++) {
        reduction.call.receive.counts[i] = scatters ? count / world_size : count;
        reduction.call.receive.types[i] = MPI_FLOAT;
    }
    reduction.send = floats_new(kind, count);
    reduction.receive = floats_new(kind, count);
    return reduction;
}

static void reduction_free(reduction_t *reduction)
{
    buffer_free(&reduction->send);
    buffer_free(&reduction->receive);
    free(reduction->first);
}

static void reduce(const reduction_t *reduction, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    call_make(&reduction->call, reduction->form, reduction->send.data, reduction->receive.data,
              comm, &request);
    if (reduction->form == PERSISTENT)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void compare_with_first(reduction_t *reduction, int number)
{
    char *result = test_allocate(reduction->receive.bytes, 1);
    buffer_read(&reduction->receive, 0, result, reduction->receive.bytes);
    if (reduction->first == NULL) {
        reduction->first = result;
        return;
    }
    CHECK(memcmp(result, reduction->first, reduction->receive.bytes) == 0,
          "call %d gave other bits than the first", number);
    free(result);
}

/* The first call is the first on its communicator, and the others follow many host calls. */
static void after_host_calls(void)
{
    static const int counts[] = {1000, 20000};
    for (int step = 0; step < 2 * LENGTH(counts); step++) {
        int count = counts[step / 2];
        form_t form = step % 2 == 0 ? BLOCKING : NONBLOCKING;
        MPI_Comm comms[] = {world_copy(), world_copy()};
        reduction_t host = reduction_new(ALLREDUCE, form, MEMORY_HOST, count);
        reduction_t device = reduction_new(ALLREDUCE, form, MEMORY_DEVICE, count);
        test_note("%s, %d floats", form_name(form), count);
        reduce(&device, comms[0]);
        compare_with_first(&device, 0);
        for (int round = 0; round < 2; round++) {
            for (int i = 0; i < 200; i++)
                reduce(&host, comms[1]);
            for (int i = 1; i <= option_number("calls", 100); i++) {
                reduce(&device, comms[1]);
                compare_with_first(&device, i);
            }
        }
        reduction_free(&host);
        reduction_free(&device);
        MPI_Comm_free(&comms[0]);
        MPI_Comm_free(&comms[1]);
    }
}

/* Our kernels cannot be loaded while the application's run, so the first calls go another way. */
static void beside_a_kernel_and_after(void)
{
    reduction_t reductions[REDUCTIONS * FORMS];
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    for (int i = 0; i < LENGTH(reductions); i++)
        reductions[i] = reduction_new(i / FORMS, i % FORMS, MEMORY_DEVICE, 3001 * world_size);
    hold_start(hold, stream);
    for (int pass = 0; pass < 3; pass++) {
        routes_t before = routes_now();
        for (int i = 0; i < LENGTH(reductions); i++) {
            test_note("%s %s", form_name(i % FORMS), collective_name(i / FORMS));
            reduce(&reductions[i], MPI_COMM_WORLD);
            compare_with_first(&reductions[i], pass);
        }
        if (pass == 0)
            hold_release(hold);
        if (pass == 2)
            CHECK_ROUTE(before, expected_route(), LENGTH(reductions));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < LENGTH(reductions); i++)
        reduction_free(&reductions[i]);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
}

/* With --shareable, such memory is mapped only once it has been used several times. */
static void recurring_pool_memory(void)
{
    reduction_t reduction = reduction_new(ALLREDUCE, BLOCKING, MEMORY_POOL, 1000);
    for (int i = 0; i < 20; i++) {
        reduce(&reduction, MPI_COMM_WORLD);
        compare_with_first(&reduction, i);
    }
    reduction_free(&reduction);
}

/* A counter that is being read closes the short cut of managed pages that are on the host. */
static void managed_on_one_rank(void)
{
    memory_t kind = world_rank == 0 ? MEMORY_MANAGED : MEMORY_DEVICE;
    reduction_t reduction = reduction_new(ALLREDUCE, BLOCKING, kind, 60);
    for (int i = 0; i < 6; i++) {
        if (i == 3)
            routes_now();
        reduce(&reduction, MPI_COMM_WORLD);
        compare_with_first(&reduction, i);
    }
    reduction_free(&reduction);
}

static void large_alltoallv_after_host_calls(void)
{
    enum {
        WORDS = 64 * 1024,
        CALLS = 70
    };
    MPI_Comm comm = world_copy();
    sum_t buffers = sum_new(MEMORY_DEVICE, (size_t)world_size * WORDS * sizeof(uint32_t));
    int counts[MOST_PEERS], places[MOST_PEERS];
    for (int i = 0; i < world_size; i++) {
        counts[i] = WORDS;
        places[i] = i * WORDS;
    }
    for (int i = 0; i < 1030; i++)
        MPI_Bcast(counts, 1, MPI_INT, 0, comm);
    buffer_set_ramp(&buffers.send, (uint32_t)world_rank, 0);
    routes_t before = routes_now();
    for (int i = 0; i < CALLS; i++)
        MPI_Alltoallv(buffers.send.data, counts, places, MPI_UINT32_T, buffers.receive.data, counts,
                      places, MPI_UINT32_T, comm);
    routes_t made = routes_since(before);
    CHECK(made.gpu + (option_number("or-messages", 0) ? made.messages : 0) == CALLS,
          "%ld calls went through the host and %ld as messages", made.staged, made.messages);
    for (int i = 0; i < world_size; i++) {
        buffer_t block = buffers.receive;
        block.bytes /= (size_t)world_size;
        block.data += (size_t)i * block.bytes;
        buffer_check_ramp(&block, (uint32_t)i, 0);
    }
    sum_free(&buffers);
    MPI_Comm_free(&comm);
}

/* In each call another set of ranks has device buffers, and those with host buffers run ahead. */
static void ranks_differ_in_memory(void)
{
    uint64_t state = 7;
    sum_t sums[] = {sum_new(MEMORY_HOST, KIB), sum_new(MEMORY_DEVICE, KIB)};
    for (int round = 0; round < 40; round++) {
        MPI_Comm comm = world_copy();
        for (uint32_t call = 0; call < 6; call++) {
            int on_device = random_below(&state, 1 << world_size);
            on_device |= random_below(&state, 1 << world_size);
            int root = random_below(&state, world_size);
            sum_t *sum = &sums[on_device >> world_rank & 1];
            if (call % 3 == 1) {
                sum_run(sum, comm, call);
                continue;
            }
            buffer_set_ramp(&sum->send, world_rank == root ? call + 1 : 0, 1);
            MPI_Bcast(sum->send.data, sum->count, MPI_UINT32_T, root, comm);
            buffer_check_ramp(&sum->send, call + 1, 1);
        }
        MPI_Comm_free(&comm);
    }
    sum_free(&sums[0]);
    sum_free(&sums[1]);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"busy", beside_a_kernel_and_after},
                                        {"after-host", after_host_calls},
                                        {"pool", recurring_pool_memory},
                                        {"managed", managed_on_one_rank},
                                        {"alltoallv", large_alltoallv_after_host_calls},
                                        {"mixed", ranks_differ_in_memory}};
    return test_main_mpi_first(argc, argv, cases, LENGTH(cases));
}
