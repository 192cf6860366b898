/*
 * Calls give right answers although the plug-ins cannot get what they want from CUDA. It starts
 * after MPI_Init. --free=MIB: the application leaves only that much of the card.
 * --refuse=CALL: the simulated driver then fails it, with --nth, --times and --from-rank.
 */
#include "tests/mpi/support/counters.h"
#include "tests/mpi/support/ordered.h"
#include "tests/sim/sim.h"

#define WORLD MPI_COMM_WORLD
#define NEXT ((world_rank + 1) % world_size)
#define PREVIOUS ((world_rank + world_size - 1) % world_size)
#define WORDS(buffer) (int)((buffer).bytes / 4), MPI_UINT32_T

static const size_t sizes[] = {16, 40 * KIB, 2 * MIB};
static sum_t sums[2 * LENGTH(sizes)];
static CUstream stream;

/* For a job in which CUDA has refused something for a while, and now grants it. */
static void check_recovery(void)
{
    size_t before = plugin_level("direct_calls");
    const sum_t *sum = &sums[LENGTH(sums) - 1]; /* pool memory, which needs scratch */
    MPI_Sendrecv(sum->send.data, WORDS(sum->send), NEXT, 0, sum->receive.data, WORDS(sum->receive),
                 PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(plugin_level("direct_calls") == before + 1, "messages still go through the host");
}

static void messages(void)
{
    for (sum_t *sum = sums; sum < sums + LENGTH(sums); sum++) {
        MPI_Datatype alternate;
        /* Without kernels each element is a copy, and the simulated driver is slow at those. */
        int picked = sum->count / 2 < 10000 ? sum->count / 2 : 10000;
        MPI_Type_vector(picked, 1, 2, MPI_UINT32_T, &alternate);
        MPI_Type_commit(&alternate);
        test_note("%zu bytes of %s memory", sum->send.bytes, memory_name(sum->send.kind));
        buffer_set_ramp(&sum->send, (uint32_t)world_rank, 1);
        MPI_Sendrecv(sum->send.data, WORDS(sum->send), NEXT, 0, sum->receive.data,
                     WORDS(sum->receive), PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
        buffer_check_ramp(&sum->receive, (uint32_t)PREVIOUS, 1);

        buffer_t part = sum->receive;
        part.bytes = 4 * (size_t)picked;
        MPI_Sendrecv(sum->send.data, 1, alternate, NEXT, 0, part.data, WORDS(part), PREVIOUS, 0,
                     WORLD, MPI_STATUS_IGNORE);
        buffer_check_ramp(&part, (uint32_t)PREVIOUS, 2);
        MPI_Type_free(&alternate);
    }
    if (option_number("times", SIM_ALWAYS) == 1)
        check_recovery();
}

static void collectives(void)
{
    for (sum_t *sum = sums; sum < sums + LENGTH(sums); sum++) {
        MPI_Request request;
        test_note("%zu bytes of %s memory", sum->send.bytes, memory_name(sum->send.kind));
        sum_run(sum, WORLD, 1);
        sum_load(sum, WORLD, 2);
        sum_start(sum, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_check(sum);
        MPI_Bcast(sum->send.data, WORDS(sum->send), 0, WORLD);
        buffer_check_ramp(&sum->send, 2, 1);
    }
}

static void windows(void)
{
    for (sum_t *sum = sums; sum < sums + LENGTH(sums); sum++) {
        MPI_Win win;
        test_note("%zu bytes of %s memory", sum->send.bytes, memory_name(sum->send.kind));
        buffer_set_ramp(&sum->send, (uint32_t)world_rank, 1);
        MPI_Win_create(sum->receive.data, (MPI_Aint)sum->receive.bytes, 1, MPI_INFO_NULL, WORLD,
                       &win);
        MPI_Win_fence(0, win);
        MPI_Put(sum->send.data, WORDS(sum->send), NEXT, 0, WORDS(sum->send), win);
        MPI_Win_fence(0, win);
        MPI_Accumulate(sum->send.data, WORDS(sum->send), NEXT, 0, WORDS(sum->send), MPI_SUM, win);
        MPI_Win_fence(0, win);
        MPI_Get(sum->send.data, WORDS(sum->send), NEXT, 0, WORDS(sum->send), win);
        MPI_Win_fence(0, win);
        buffer_check_ramp(&sum->receive, 2 * (uint32_t)PREVIOUS, 2);
        buffer_check_ramp(&sum->send, 2 * (uint32_t)world_rank, 2);
        MPI_Win_free(&win);
    }
}

static void enqueued(void)
{
    MPI_Comm comm = stream_comm_of(WORLD, stream);
    sum_load(&sums[2], comm, 5);
    CHECK(sum_enqueue(&sums[2], comm) == MPI_SUCCESS, "the call failed");
    CU(cuStreamSynchronize(stream));
    sum_check(&sums[2]);
    MPI_Comm_free(&comm);
}

/* The memory is kept until the process ends. */
static void fill_card(size_t leave)
{
    size_t left, total;
    CUdeviceptr taken;
    for (size_t piece = 1024 * MIB; piece >= 2 * MIB; piece /= 2) {
        do
            CU(cuMemGetInfo(&left, &total));
        while (left >= leave + piece && cuMemAlloc(&taken, piece) == CUDA_SUCCESS);
    }
    CHECK(left < leave + 4 * MIB, "%zu MiB are still free", left / MIB);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"messages", messages},
                                        {"collectives", collectives},
                                        {"windows", windows},
                                        {"enqueued", enqueued}};
    test_setup(argc, argv);
    MPI_Init(NULL, NULL);
    gpu_start();
    stream = stream_new();
    for (int i = 0; i < LENGTH(sums); i++) {
        sums[i] = sum_new(i % 2 == 0 ? MEMORY_DEVICE : MEMORY_POOL, sizes[i / 2]);
        sum_load(&sums[i], WORLD, 0);
    }
    MPI_Barrier(WORLD);
    if (world_rank == 0 && option_text("free", NULL) != NULL)
        fill_card((size_t)option_number("free", 0) * MIB);
    MPI_Barrier(WORLD);
    const char *call = option_text("refuse", NULL);
    if (call != NULL && world_rank >= option_number("from-rank", 0))
        sim_control()->fail(call, (int)option_number("nth", 1),
                            (int)option_number("times", SIM_ALWAYS), SIM_USUAL_ERROR);
    test_run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
