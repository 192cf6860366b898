/* The orders in which a program may start and end CUDA and MPI. Run one case at a time. */
#include "tests/mpi/support/memory.h"
#include "tests/mpi/support/session.h"
#include "tests/sim/sim.h"

#include <mpi-ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void pass_around(MPI_Comm comm, memory_t kind)
{
    int previous = (world_rank + world_size - 1) % world_size;
    buffer_t sent = buffer_new(kind, MIB), received = buffer_new(kind, MIB);
    /* A small buffer is mapped only once it recurs. */
    for (uint32_t step = 1; step <= 3; step++) {
        buffer_set_ramp(&sent, world_rank, step);
        MPI_Sendrecv(sent.data, MIB, MPI_BYTE, (world_rank + 1) % world_size, 0, received.data, MIB,
                     MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE);
        buffer_check_ramp(&received, previous, step);
    }
    buffer_free(&sent);
    buffer_free(&received);
}

static void communicate(memory_t kind)
{
    MPI_Init(NULL, NULL);
    CHECK(MPIX_Query_cuda_support() == 1, "MPI claims no CUDA support");
    pass_around(MPI_COMM_WORLD, kind);
}

static void cuda_never_starts(void)
{
    communicate(MEMORY_HOST);
    MPI_Finalize();
    int devices;
    CHECK(cuDeviceGetCount(&devices) == CUDA_ERROR_NOT_INITIALIZED, "MPI started CUDA");
}

static void no_context_is_made(void)
{
    if (cuInit(0) != CUDA_SUCCESS) {
        test_skip("no GPU");
    }
    communicate(MEMORY_HOST);
    unsigned flags;
    int active;
    CU(cuDevicePrimaryCtxGetState(gpu_device(), &flags, &active));
    CHECK(!active, "MPI created a context");
    MPI_Finalize();
}

static void check_nothing_is_left(void)
{
    static const sim_counter_t counters[] = {SIM_LIVE_STREAMS, SIM_LIVE_EVENTS, SIM_LIVE_MAPPINGS,
                                             SIM_DEVICE_BYTES, SIM_PINNED_BYTES};
    for (int i = 0; sim_control() != NULL && i < LENGTH(counters); i++) {
        CHECK(sim_control()->counter(counters[i]) == 0, "counter %d is at %llu", counters[i],
              (unsigned long long)sim_control()->counter(counters[i]));
    }
}

static void finalize_releases_all(void)
{
    gpu_start();
    communicate(MEMORY_DEVICE);
    MPI_Finalize();
    check_nothing_is_left();
}

static void reset_before_finalize(void)
{
    gpu_start();
    communicate(MEMORY_DEVICE);
    gpu_reset();
    MPI_Finalize();
}

/* Hides the launcher, as if the program had been started from a shell. */
static void without_mpirun(void)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        if (strncmp(*entry, "PMIX_", 5) == 0 && strncmp(*entry, "PMIX_MCA_", 9) != 0) {
            **entry = 'X';
        }
    }
    finalize_releases_all();
}

static void finalize(void)
{
    MPI_Finalize();
}

/* Registered first, so that it runs after the driver has shut down. */
static void finalize_at_exit(void)
{
    CHECK(atexit(finalize) == 0, "no room for an exit handler");
    gpu_start();
    communicate(MEMORY_DEVICE);
}

static void run_session(memory_t kind)
{
    session_t session = session_open("ring");
    pass_around(session.comm, kind);
    session_close(&session);
    check_nothing_is_left();
}

static void several_sessions(void)
{
    run_session(MEMORY_HOST);
    gpu_start();
    run_session(MEMORY_DEVICE);
    run_session(MEMORY_DEVICE);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"never", cuda_never_starts},       {"no-context", no_context_is_made},
        {"release", finalize_releases_all}, {"reset", reset_before_finalize},
        {"at-exit", finalize_at_exit},      {"sessions", several_sessions},
        {"singleton", without_mpirun},
    };
    test_setup(argc, argv);
    test_run_cases(cases, LENGTH(cases));
    return 0;
}
