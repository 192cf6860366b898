/* Whatever fails, every rank gets the right answer or an error. Name one case: most leave the
 * job unfit for another. */
#include "tests/mpi/support/errors.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"
#include "tests/sim/sim.h"

#include <signal.h>
#include <unistd.h>

static const sim_control_t *simulator(void)
{
    if (!sim_control())
        test_skip("only the simulated driver can inject this fault");
    return sim_control();
}

/* With --fail=CALL, that call fails from now on: on --fail-rank=N, or on every rank. */
static void inject(int times)
{
    const char *call = option_text("fail", NULL);
    if (call && option_number("fail-rank", world_rank) == world_rank)
        simulator()->fail(call, 1, times, SIM_USUAL_ERROR);
}

/* Takes all but a few megabytes of the device, until the process ends. */
static void exhaust_device(void)
{
    CUdeviceptr spare, taken;
    CU(cuMemAlloc(&spare, 16 * MIB));
    for (size_t bytes = 16384 * MIB; bytes >= 2 * MIB;)
        if (cuMemAlloc(&taken, bytes) != CUDA_SUCCESS)
            bytes /= 2;
    CU(cuMemFree(spare));
}

/* Run with --unprimed. The fault is in the job's settings, --fail or --exhaust; --pool picks
 * buffers that need scratch. */
static void falls_back(void)
{
    batch_t *batch = batch_new();
    trial_t *trials[6];
    for (int i = 0; i < LENGTH(trials); i++) {
        /* Longer blocks of an Allgather would go by device messages. */
        recipe_t recipe =
            i < FORMS ? recipe_for(ALLREDUCE, i, MIB / 4) : recipe_for(ALLGATHER, i % FORMS, 2000);
        recipe_place(&recipe, option_number("pool", 0) ? MEMORY_POOL : MEMORY_DEVICE);
        trials[i] = batch_add(batch, world, &recipe);
    }
    batch_load(batch);
    MPI_Barrier(world->reference);
    if (option_number("exhaust", 0) && world_rank == 0)
        exhaust_device();
    MPI_Barrier(world->reference);
    inject(SIM_ALWAYS);
    for (int i = 0; i < LENGTH(trials); i++)
        trial_call(trials[i], "staged");
    batch_check(batch);
    batch_free(batch);
}

static int call_in_chosen_form(const sum_t *sum)
{
    MPI_Request request;
    if (!option_number("nonblocking", 0))
        return sum_call(sum, MPI_COMM_WORLD);
    sum_start(sum, MPI_COMM_WORLD, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static sum_t fail_in_flight(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 256 * KIB + (size_t)option_number("enlarge", 0));
    errors_record(MPI_COMM_WORLD);
    sum_run(&sum, MPI_COMM_WORLD, 1);
    MPI_Barrier(world->reference);
    inject(1);
    CHECK_ERROR(call_in_chosen_form(&sum), MPI_ERR_OTHER);
    simulator()->clear_faults();
    return sum;
}

/* The context is lost with the kernel, so that rank cannot even stage: all must fail again
 * rather than wait for it. The host's part of MPI goes on. */
static void kernel_fails(void)
{
    sum_t sum = fail_in_flight();
    for (int call = 0; call < 2; call++)
        CHECK_ERROR(call_in_chosen_form(&sum), MPI_ERR_OTHER);
    sum_once(MPI_COMM_WORLD, MEMORY_HOST, 4 * KIB, "pass");
}

/* An earlier kernel has ruined one rank's context, and the call is small enough to be staged. */
static void context_is_lost(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 16);
    errors_record(MPI_COMM_WORLD);
    errors_record(MPI_COMM_SELF);
    sum_run(&sum, MPI_COMM_WORLD, 1);
    MPI_Request persistent;
    PERSISTENT(Allreduce)
    (sum.send.data, sum.receive.data, sum.count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD,
     MPI_INFO_NULL, &persistent);
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    if (world_rank == 1) {
        inject(1);
        CHECK_ERROR(MPI_Reduce_local(sum.send.data, sum.receive.data, 1, MPI_UINT32_T, MPI_SUM),
                    MPI_ERR_OTHER);
    }
    CHECK_ERROR(call_in_chosen_form(&sum), MPI_ERR_OTHER);
    MPI_Start(&persistent);
    CHECK_ERROR(MPI_Wait(&persistent, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
}

static void nccl_fails(void)
{
    fail_in_flight();
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, AGREED_BYTES, "staged");
    CHECK(simulator()->counter(SIM_LIVE_NCCL_COMMS) == 0, "NCCL was not aborted");
}

/* Needs coll_nccl_warn_after=2. */
static void ranks_are_late(void)
{
    sum_t sum = sum_new(MEMORY_DEVICE, 4 * KIB);
    sum_load(&sum, MPI_COMM_WORLD, 1);
    MPI_Barrier(world->reference);
    if (world_rank > 0)
        usleep(4500000);
    call_in_chosen_form(&sum);
    sum_check(&sum);
    sum_free(&sum);
}

/* Needs coll_nccl_fail_after=3. The last rank, or --away=N, comes only when the others have given
 * up. */
static void rank_stays_away(void)
{
    bool away = world_rank == option_number("away", world_size - 1);
    sum_t sum = sum_new(option_number("pool", 0) ? MEMORY_POOL : MEMORY_DEVICE, 4 * KIB);
    sum_load(&sum, MPI_COMM_WORLD, 1);
    errors_record(MPI_COMM_WORLD);
    if (!away)
        CHECK_ERROR(call_in_chosen_form(&sum), MPI_ERR_OTHER);
    MPI_Barrier(world->reference);
    if (away)
        CHECK_ERROR(call_in_chosen_form(&sum), MPI_ERR_OTHER);
    buffer_check_ramp(&sum.receive, UINT32_MAX, 0);
    MPI_Barrier(world->reference);
    sum_once(MPI_COMM_WORLD, MEMORY_DEVICE, 4 * KIB, "staged");
    sum_free(&sum);
}

/* Rank 0 dies in a collective that the last rank holds open; with --unprimed, during set-up. */
static void rank_is_killed(void)
{
    MPI_Request request;
    sum_t sum = sum_new(MEMORY_DEVICE, AGREED_BYTES);
    sum_load(&sum, MPI_COMM_WORLD, 1);
    MPI_Barrier(world->reference);
    if (world_rank == world_size - 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world->reference, MPI_STATUS_IGNORE);
    sum_start(&sum, MPI_COMM_WORLD, &request);
    for (int done = false, polls = 0; !done; polls++) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        usleep(1000);
        if (world_rank == 0 && polls == 100)
            raise(SIGKILL);
    }
    CHECK(false, "a collective completed without one of its ranks");
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
        {"falls-back", falls_back},           {"kernel-fails", kernel_fails},
        {"context-is-lost", context_is_lost}, {"nccl-fails", nccl_fails},
        {"ranks-are-late", ranks_are_late},   {"rank-stays-away", rank_stays_away},
        {"rank-is-killed", rank_is_killed}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
