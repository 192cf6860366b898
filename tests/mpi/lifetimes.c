/* MPI and CUDA starting and ending in every order. Each case is a whole program: name one. */
#include "tests/mpi/support/session.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"

#include <stdlib.h>
#include <unistd.h>

static void use_gpu(MPI_Comm comm)
{
    sum_once(comm, MEMORY_DEVICE, AGREED_BYTES, expected_route());
    sum_once(comm, MEMORY_POOL, 64 * KIB, expected_route());
}

static void start_both(void)
{
    gpu_start();
    MPI_Init(NULL, NULL);
    use_gpu(MPI_COMM_WORLD);
}

static void cuda_after_mpi(void)
{
    MPI_Init(NULL, NULL);
    for (int call = 0; call < 10; call++)
        sum_once(MPI_COMM_WORLD, MEMORY_HOST, 16, "pass");
    gpu_start();
    use_gpu(MPI_COMM_WORLD);
    MPI_Finalize();
}

static void check_no_context(void)
{
    int devices = 0, active;
    unsigned flags;
    if (cuInit(0) == CUDA_SUCCESS)
        CU(cuDeviceGetCount(&devices));
    for (CUdevice device = 0; device < devices; device++) {
        CU(cuDevicePrimaryCtxGetState(device, &flags, &active));
        CHECK(!active, "a rank that never used CUDA has a context on device %d", device);
    }
}

/* Rank 1 never starts CUDA, and the job may hide the GPU from it. */
static void rank_without_cuda(void)
{
    if (world_rank != 1)
        gpu_start();
    MPI_Init(NULL, NULL);
    team_t *team = team_unprimed("MPI_COMM_WORLD", MPI_COMM_WORLD);
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        recipe_t recipe = recipe_for(collective, collective % FORMS, collective ? 500 : MIB / 4);
        recipe_place(&recipe, world_rank == 1 ? MEMORY_HOST : MEMORY_DEVICE);
        trial_run(team, &recipe, world_rank == 1 ? "pass" : "staged");
    }
    team_free(team);

    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 1, 0, &others);
    if (world_rank == 1)
        check_no_context();
    else
        sum_once(others, MEMORY_DEVICE, AGREED_BYTES, "gpu");
    MPI_Comm_free(&others);
    MPI_Finalize();
}

/* On an intercommunicator, a Bcast goes as device messages. Rank 1 starts CUDA only for the last.
 */
static void messages_to_rank_without_cuda(void)
{
    static uint32_t on_host[MIB / 4];
    MPI_Comm across;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - world_rank, 0, &across);
    for (uint32_t round = 0; round < 4; round++) {
        if (world_rank == 1 && round < 3) {
            MPI_Bcast(on_host, LENGTH(on_host), MPI_UINT32_T, 0, across);
            for (uint32_t i = 0; i < LENGTH(on_host); i++)
                CHECK(on_host[i] == round + i, "word %u of round %u is %u", i, round, on_host[i]);
            continue;
        }
        gpu_start();
        buffer_t buffer = buffer_new(MEMORY_DEVICE, sizeof on_host);
        buffer_set_ramp(&buffer, round, world_rank == 0);
        MPI_Bcast(buffer.data, LENGTH(on_host), MPI_UINT32_T, world_rank == 0 ? MPI_ROOT : 0,
                  across);
        buffer_check_ramp(&buffer, round, 1);
        buffer_free(&buffer);
    }
    MPI_Comm_free(&across);
    MPI_Finalize();
}

static void reset_before_finalize(void)
{
    start_both();
    sum_t sum = sum_new(MEMORY_DEVICE, 64 * KIB);
    sum_repeat(&sum, MPI_COMM_WORLD);
    gpu_reset();
    MPI_Finalize();
}

/* All ranks, then the first, then the last; a buffer of the others lives through it. */
static void reset_in_mid_run(void)
{
    start_both();
    for (int round = 0; round < 3; round++) {
        bool resets = round == 0 || world_rank == (round == 1 ? 0 : world_size - 1);
        test_note("round %d", round);
        size_t bytes = 64 * KIB + (size_t)option_number("enlarge", 0);
        sum_t sum = sum_new(MEMORY_DEVICE, bytes);
        sum_repeat(&sum, MPI_COMM_WORLD);
        if (resets) {
            gpu_reset();
            gpu_start();
            sum = sum_new(MEMORY_DEVICE, bytes);
        }
        sum_run(&sum, MPI_COMM_WORLD, 2);
        sum_free(&sum);
        use_gpu(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}

static void finalize(void)
{
    CHECK(MPI_Finalize() == MPI_SUCCESS, "MPI_Finalize failed");
}

/* Handlers run in reverse, so this one runs after the driver has shut down. */
static void finalize_after_driver_exit(void)
{
    CHECK(atexit(finalize) == 0, "atexit failed");
    start_both();
}

static void finalize_before_driver_exit(void)
{
    start_both();
    CHECK(atexit(finalize) == 0, "atexit failed");
}

static void communicators_left_over(void)
{
    start_both();
    use_gpu(world_copy());
    use_gpu(world_copy());
    MPI_Finalize();
}

#if OMPI_MAJOR_VERSION >= 5
static void sessions_overlapping(void)
{
    gpu_start();
    session_t early = session_open("first"), late = session_open("second");
    use_gpu(early.comm);
    use_gpu(late.comm);
    session_close(&early);
    use_gpu(late.comm);
    session_close(&late);
}

/* An open MPI_T would keep the plug-ins loaded, so coll_nccl_strict checks the route instead. */
static void sessions_in_turn(void)
{
    gpu_start();
    for (int turn = 0; turn < 2; turn++) {
        session_t session = session_open(turn ? "second" : "first");
        prime(session.comm);
        /* One rank ends its session well before the others. */
        usleep(world_rank == 0 ? 0 : 50000);
        session_close(&session);
    }
}
#else
static void sessions_overlapping(void)
{
    test_skip("this Open MPI has no Sessions");
}
#define sessions_in_turn sessions_overlapping
#endif

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"cuda-after-mpi", cuda_after_mpi},
        {"rank-without-cuda", rank_without_cuda},
        {"messages-to-rank-without-cuda", messages_to_rank_without_cuda},
        {"reset-before-finalize", reset_before_finalize},
        {"reset-in-mid-run", reset_in_mid_run},
        {"finalize-after-driver-exit", finalize_after_driver_exit},
        {"finalize-before-driver-exit", finalize_before_driver_exit},
        {"communicators-left-over", communicators_left_over},
        {"sessions-overlapping", sessions_overlapping},
        {"sessions-in-turn", sessions_in_turn}};
    test_setup(argc, argv);
    test_run_cases(cases, LENGTH(cases));
    return 0;
}
