/* When NCCL cannot start or connect, all ranks stage, and it serves whatever it still can. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"
#include "tests/sim/sim.h"

enum {
    COUNT = 1000
};

static const sim_control_t *simulator(void)
{
    if (!sim_control())
        test_skip("only the simulated driver can inject this fault");
    return sim_control();
}

/* The --nth call of --fail=CALL from now fails, once, on --fail-rank=N. */
static void inject(void)
{
    if (option_number("fail-rank", 0) == world_rank)
        simulator()->fail(option_text("fail", ""), (int)option_number("nth", 1), 1,
                          SIM_USUAL_ERROR);
}

static void check_aborted(void)
{
    CHECK(plugin_level("comms") == 0, "an NCCL communicator is still in use");
    CHECK(simulator()->counter(SIM_LIVE_NCCL_COMMS) == 0, "NCCL was not aborted");
}

static void run(collective_t collective, bool in_place, const char *route)
{
    recipe_t recipe = recipe_for(collective, BLOCKING, COUNT);
    recipe.in_place = in_place;
    recipe.no_empty_blocks = true;
    trial_run_forms(world, recipe, route);
}

static void sum_on_a_copy(const char *route)
{
    MPI_Comm copy = world_copy();
    sum_once(copy, MEMORY_DEVICE, AGREED_BYTES, route);
    MPI_Comm_free(&copy);
}

/* Needs --unprimed. */
static void start_fails(void)
{
    inject();
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, AGREED_BYTES, "staged");
    check_aborted();
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, AGREED_BYTES, "staged");
    check_aborted();
    sum_on_a_copy("nccl");
}

/* Needs --unprimed. Every attempt is slow, so not every new communicator makes one. */
static void start_always_fails(void)
{
    simulator()->fail("ncclCommInitRankConfig", 1, SIM_ALWAYS, SIM_USUAL_ERROR);
    for (int copy = 0; copy < 5; copy++)
        sum_on_a_copy("staged");
    uint64_t starts = simulator()->calls("ncclCommInitRankConfig");
    CHECK(starts == 3, "NCCL was started %d times", (int)starts);
}

/* The fault is over after one call, so a second attempt would show as a call through NCCL. */
static void alltoall_fails(void)
{
    inject();
    run(ALLTOALL, true, "staged");
    check_aborted();
    run(ALLREDUCE, true, "nccl");
    run(GATHER, false, "nccl");
    run(ALLTOALL, false, "staged");
}

/* Needs --unprimed. NCCL takes another algorithm for the larger call, which is in place. */
static void larger_call_fails(void)
{
    run(ALLREDUCE, true, "nccl");
    inject();
    recipe_t recipe = recipe_for(ALLREDUCE, BLOCKING, MIB / 4);
    recipe.in_place = true;
    trial_run_forms(world, recipe, "staged");
    check_aborted();
    run(BCAST, false, "nccl");
}

/* Needs --unprimed, and scratch of under 64 KiB a part. It is an error, but not a hang. */
static void oversize_call_fails(void)
{
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 32 * KIB, "nccl");
    sum_t sum = sum_new(MEMORY_DEVICE, MIB);
    errors_record(MPI_COMM_WORLD);
    inject();
    CHECK_ERROR(sum_call(&sum, MPI_COMM_WORLD), MPI_ERR_OTHER);
    check_aborted();
    sum_free(&sum);
    sum_on_a_copy("nccl");
}

static void xor_in_place(const char *route)
{
    buffer_t buffer = buffer_new(MEMORY_DEVICE, 4 * KIB);
    buffer_set_ramp(&buffer, 0, world_rank == 1 ? 3 : 0);
    routes_t before = routes_now();
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, KIB, MPI_UINT32_T, MPI_BXOR, MPI_COMM_WORLD);
    CHECK_ROUTE(before, route, 1);
    buffer_check_ramp(&buffer, 0, 3);
    buffer_free(&buffer);
}

/* Needs NCCL_ALGO=Tree, which leaves NCCL its Allreduce, sends and receives. */
static void only_tree(void)
{
    run(BCAST, false, "staged");
    run(ALLREDUCE, true, "nccl");
    run(BCAST, false, "staged");
    CHECK(world_rank > 0 || plugin_level("comms") == 1, "Bcast was tried again");
    run(REDUCE, true, "staged");
    xor_in_place("staged");
    run(ALLTOALL, false, "nccl");
    run(ALLREDUCE, false, "nccl");
}

static void run_every_kind(void)
{
    for (collective_t collective = 0; collective < DENSE_COLLECTIVES; collective++) {
        recipe_t recipe = recipe_for(collective, BLOCKING, COUNT);
        recipe.root = (int)collective;
        trial_run(world, &recipe, "nccl");
    }
    xor_in_place("nccl");
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, MIB, "nccl");
}

/* Needs --unprimed. A blocking communicator that waits for a connection cannot be aborted. */
static void connects_once(void)
{
    run_every_kind();
    CHECK(simulator()->counter(SIM_NCCL_BLOCKING_LINKS) == 0, "a blocking communicator connected");
    uint64_t threads = simulator()->counter(SIM_NCCL_NONBLOCKING_CALLS);
    run_every_kind();
    CHECK(simulator()->counter(SIM_NCCL_NONBLOCKING_CALLS) == threads,
          "a recurring call used a nonblocking communicator");
}

/* While the last rank's kernel runs, and when it has ended. A Bcast follows a sum that is known. */
static void sum_and_broadcast(hold_t *hold, CUstream stream, bool sum_is_new)
{
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    for (int busy = true; busy >= false; busy--) {
        bool holds = busy && world_rank == world_size - 1;
        sum_load(&sum, MPI_COMM_WORLD, 1);
        if (holds)
            hold_start(hold, stream);
        routes_t before = routes_now();
        sum_call(&sum, MPI_COMM_WORLD);
        CHECK_ROUTE(before, busy && sum_is_new ? "staged" : "nccl", 1);
        before = routes_now();
        if (!sum_is_new)
            MPI_Bcast(sum.receive.data, sum.count, MPI_UINT32_T, 0, MPI_COMM_WORLD);
        CHECK_ROUTE(before, busy ? "staged" : "nccl", !sum_is_new);
        if (holds)
            hold_release(hold);
        sum_check(&sum);
    }
    sum_free(&sum);
}

/* Needs --unprimed and one rank for each GPU. */
static void beside_a_kernel(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    /* This loads the plug-in's kernels, so that only NCCL is left to be set up. */
    sum_once(MPI_COMM_SELF, MEMORY_DEVICE, AGREED_BYTES, NULL);
    sum_and_broadcast(hold, stream, true);
    sum_and_broadcast(hold, stream, false);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
}

/* Needs coll_nccl_fail_after. Rank 0 gives up before it has launched, while its kernel runs. */
static void gives_up_beside_a_kernel(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold_t *hold = hold_new();
    MPI_Comm copy = world_copy();
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    errors_record(MPI_COMM_WORLD);
    if (world_rank == 0) {
        hold_start(hold, stream);
        CHECK_ERROR(sum_call(&sum, MPI_COMM_WORLD), MPI_ERR_OTHER);
        CHECK(simulator()->counter(SIM_CONTEXT_WAITERS) == 0, "an abort waits for the kernel");
        hold_release(hold);
    }
    MPI_Barrier(world->reference);
    sum_free(&sum);
    hold_free(hold);
    CU(cuStreamDestroy(stream));
    sum_once(copy, MEMORY_DEVICE, AGREED_BYTES, "nccl");
    CHECK(simulator()->counter(SIM_LIVE_NCCL_COMMS) == 1, "the spoiled communicator is left");
    MPI_Comm_free(&copy);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"start-fails", start_fails},
                                        {"start-always-fails", start_always_fails},
                                        {"alltoall-fails", alltoall_fails},
                                        {"larger-call-fails", larger_call_fails},
                                        {"oversize-call-fails", oversize_call_fails},
                                        {"only-tree", only_tree},
                                        {"connects-once", connects_once},
                                        {"beside-a-kernel", beside_a_kernel},
                                        {"gives-up-beside-a-kernel", gives_up_beside_a_kernel}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
