/* When the peer route is taken, and when it is not. What it computes is tested with the others. */
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/sums.h"
#include "tests/mpi/trial/trial.h"
#include "tests/sim/sim.h"

static void sum_by(memory_t kind, size_t bytes, const char *route)
{
    sum_once(MPI_COMM_WORLD, kind, bytes, route);
}

/* With coll_nccl_peer_max_bytes=256k. */
/* Other buffers have been freed by now, so a small one is staged until it has proved to last. */
static void by_size(void)
{
    sum_t small = sum_new(MEMORY_DEVICE, 16);
    for (uint32_t use = 0; use < 16; use++)
        sum_run(&small, MPI_COMM_WORLD, use);
    for (int round = 0; round < 2; round++) {
        sum_by(MEMORY_DEVICE, 256 * KIB + 4, "nccl");
        routes_t before = routes_now();
        sum_run(&small, MPI_COMM_WORLD, (uint32_t)round);
        CHECK_ROUTE(before, "peer", 1);
        sum_by(MEMORY_HOST, 16, "pass");
        sum_by(MEMORY_DEVICE, 256 * KIB, "peer");
        sum_by(MEMORY_POOL, 64 * KIB, "nccl");
        sum_by(MEMORY_POOL, 16, "staged");
    }
    sum_free(&small);
}

static long launches(void)
{
    return (long)(sim_control()->calls("cuLaunchKernel") + sim_control()->calls("cuGraphLaunch"));
}

/* With --launchers=MASK, which has a bit for the lowest rank on each GPU. */
static void slices(void)
{
    size_t longest_unsliced = (8 * MIB / (size_t)(world_size - 1) - 1) / 4 * 4;
    long before = launches();
    sum_by(MEMORY_DEVICE, longest_unsliced, "peer");
    CHECK(launches() - before == (world_rank == 0), "%ld launches", launches() - before);
    before = launches();
    sum_by(MEMORY_DEVICE, longest_unsliced + 4, "peer");
    CHECK(launches() - before == (option_number("launchers", 0) >> world_rank & 1),
          "%ld launches for slices", launches() - before);
}

static void checked_once(void)
{
    uint64_t uploads = sim_control()->calls("cuMemcpyAsync");
    size_t late = plugin_level("late_launches");
    for (int i = 0; i < 3; i++) {
        MPI_Comm copy = world_copy();
        sum_once(copy, MEMORY_DEVICE, 64 * KIB, expected_route());
        MPI_Comm_free(&copy);
    }
    CHECK(sim_control()->calls("cuMemcpyAsync") == uploads || plugin_level("late_launches") > late,
          "the pattern was sent again");
}

/* With --unprimed. */
static void busy_at_first(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    sum_t sum = sum_new(MEMORY_DEVICE, 64 * KIB);
    hold_t *hold = hold_new();
    if (world_rank == 1)
        hold_start(hold, stream);
    routes_t before = routes_now();
    for (uint32_t salt = 0; salt < 3; salt++)
        sum_run(&sum, MPI_COMM_WORLD, salt);
    CHECK(routes_since(before).peer == 0, "the peer route ran before it was checked");
    if (world_rank == 1)
        hold_release(hold);
    for (uint32_t salt = 0; salt < 4; salt++) {
        sum_run(&sum, MPI_COMM_WORLD, salt);
        sum_by(MEMORY_HOST, 16, "pass");
    }
    sum_by(MEMORY_DEVICE, 64 * KIB, "peer");
    sum_by(MEMORY_POOL, 64 * KIB, "gpu");
    hold_free(hold);
    sum_free(&sum);
    CU(cuStreamDestroy(stream));
}

static void refused_later(void)
{
    if (world_rank == 0)
        sim_control()->fail("cuIpcOpenMemHandle", 1, SIM_ALWAYS, SIM_USUAL_ERROR);
    for (int round = 0; round < 3; round++) {
        sum_by(MEMORY_DEVICE, 64 * KIB, "nccl");
        sum_by(MEMORY_HOST, 16, "pass");
    }
    sim_control()->clear_faults();
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {{"by-size", by_size},
                                        {"slices", slices},
                                        {"checked-once", checked_once},
                                        {"busy-at-first", busy_at_first},
                                        {"refused-later", refused_later}};
    return world_main(argc, argv, cases, LENGTH(cases));
}
