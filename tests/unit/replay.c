/* Launches that recur become graphs, and a graph never stands in for a different launch. */
#include "runtime/kernels/replay.h"
#include "runtime/kernels/launcher.h"
#include "tests/sim/sim.h"
#include "tests/unit/operand.h"
#include "tests/unit/unit.h"

#include <string.h>

enum {
    AFTER = 3,
    BYTES = 1000
};

static onc_gpu_t *gpu;
static operand_t source, target;

static void start(void)
{
    gpu = operand_gpu();
    source = operand_new(0, BYTES);
    target = operand_new(0, BYTES);
}

static void check_target(void)
{
    operand_check(&target, "the target");
    operand_check(&source, "the source");
}

/* Each copy has new data, so a replay that did nothing would show. */
static void copy(size_t bytes, int times)
{
    for (int i = 0; i < times; i++) {
        CU(cuCtxSynchronize());
        memset(source.wanted, source.wanted[0] + 1, BYTES);
        operand_upload(&source);
        launcher_t launcher;
        onc_launcher_open(&launcher, gpu, ONC_STREAM_MEMCPY, NULL);
        launcher.graph_after = AFTER;
        onc_launcher_add_copy(&launcher, bytes, source.address, target.address);
        CU(onc_launcher_close(&launcher, 0));
        memcpy(target.wanted, source.wanted, bytes);
    }
}

static void expect_launches(uint64_t plain, uint64_t replayed)
{
    ck_assert_uint_eq(sim_control()->calls("cuLaunchKernel"), plain);
    ck_assert_uint_eq(sim_control()->calls("cuGraphLaunch"), replayed);
}

START_TEST(a_launch_that_recurs_is_replayed_and_another_is_not)
{
    copy(BYTES, AFTER + 2);
    expect_launches(AFTER, 2);
    copy(BYTES - 1, 1);
    expect_launches(AFTER + 1, 2);
    check_target();
}
END_TEST

/* The two have the same addresses in the same order, and so the same hash. */
START_TEST(launches_with_one_hash_are_told_apart)
{
    static const reduction_t any_bit = {.op = OPERATOR_bor, .element = ELEMENT_u8};
    operand_t other = operand_new(0, BYTES);
    const uint64_t addresses[] = {source.address, other.address, target.address};
    for (int i = 0; i <= AFTER + 1; i++) {
        unsigned sources = i <= AFTER ? 2 : 1;
        launcher_t launcher;
        onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, &any_bit);
        launcher.graph_after = AFTER;
        onc_launcher_add(&launcher, FOLD_TOTAL, BYTES, addresses, sources, addresses + sources,
                         3 - sources);
        CU(onc_launcher_close(&launcher, 0));
    }
    expect_launches(AFTER + 1, 1);
    memcpy(other.wanted, source.wanted, BYTES);
    memcpy(target.wanted, source.wanted, BYTES);
    operand_check(&other, "the second target");
    check_target();
}
END_TEST

START_TEST(a_cycle_makes_graphs_only_if_it_fits)
{
    size_t length = MOST_REPLAYS + _i;
    for (size_t i = 0; i < length * (AFTER + 1); i++) {
        copy(BYTES - i % length, 1);
    }
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_GRAPHS), _i == 0 ? MOST_REPLAYS : 0);
    check_target();
}
END_TEST

START_TEST(old_graphs_make_way_and_all_end_with_the_gpu)
{
    for (size_t i = 0; i < MOST_REPLAYS + 5; i++) {
        copy(BYTES - i, AFTER + 1);
    }
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_GRAPHS), MOST_REPLAYS);
    check_target();
    onc_gpus_drop_part(ONC_PART_REPLAYS);
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_GRAPH_ORIGINALS), 0);
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_GRAPHS), 0);
}
END_TEST

static const char *const making_calls[] = {"cuGraphCreate", "cuGraphAddKernelNode",
                                           "cuGraphInstantiateWithFlags"};

START_TEST(a_graph_that_cannot_be_made_is_tried_once)
{
    sim_control()->fail(making_calls[_i], 1, SIM_ALWAYS, SIM_USUAL_ERROR);
    copy(BYTES, AFTER + 3);
    expect_launches(AFTER + 3, 0);
    ck_assert_uint_eq(sim_control()->calls(making_calls[_i]), 1);
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_GRAPHS), 0);
    check_target();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, a_launch_that_recurs_is_replayed_and_another_is_not);
    tcase_add_test(tests, launches_with_one_hash_are_told_apart);
    tcase_add_loop_test(tests, a_cycle_makes_graphs_only_if_it_fits, 0, 2);
    tcase_add_test(tests, old_graphs_make_way_and_all_end_with_the_gpu);
    ADD_FOR_EACH(tests, a_graph_that_cannot_be_made_is_tried_once, making_calls);
}
