/* Which calls ranks agree on between nodes. */
#include "collectives/agree/probes.h"
#include "collectives/call/settings.h"
#include "tests/unit/unit.h"

static probes_t probes;
static uint64_t calls;

static bool pick(kind_t kind, uint64_t bytes)
{
    calls++;
    return probes_pick(&probes, kind, bytes, !patterns[kind].uneven && bytes < 256);
}

START_TEST(probes_ever_more_rarely_but_once_in_a_stride)
{
    uint64_t last = 0, picked = 0;
    while (calls < 64000) {
        bool probe = pick(KIND_BCAST, (1 << 20) - 1);
        ck_assert(calls > 64 || probe == ((calls & (calls - 1)) == 0));
        last = probe ? calls : last;
        picked += probe;
        ck_assert_uint_lt(calls - last, 64);
    }
    ck_assert_uint_lt(picked, 1500);
}
END_TEST

START_TEST(no_place_in_any_loop_escapes)
{
    for (int period = 2; period <= 130; period++) {
        bool seen[130] = {false};
        int unseen = period;
        for (int call = 0; call < 1000 * period && unseen > 0; call++) {
            if (pick(KIND_ALLTOALLV, 0) && !seen[call % period]) {
                seen[call % period] = true;
                unseen--;
            }
        }
        ck_assert_msg(unseen == 0, "%d places of a loop of %d were never probed", unseen, period);
    }
}
END_TEST

START_TEST(picks_large_calls_and_every_reduction_that_a_gpu_could_take)
{
    while (calls < 16) {
        ck_assert(!pick(calls % 2 ? KIND_BCAST : KIND_ALLGATHER, 8));
    }
    ck_assert(!pick(KIND_ALLREDUCE, 255));
    ck_assert(!pick(KIND_BCAST, 256));
    ck_assert(pick(KIND_ALLREDUCE, 256) && pick(KIND_ALLREDUCE, 256));
    ck_assert(pick(KIND_BCAST, 1 << 20));
}
END_TEST

START_TEST(picks_small_calls_only_for_a_time_limit)
{
    probes_note(&probes, KIND_ALLREDUCE, false);
    while (calls < 200) {
        ck_assert(pick(KIND_BCAST, 256) && !pick(KIND_BCAST, 255) && !pick(KIND_ALLREDUCE, 8));
    }
    settings.fail_after = 1;
    ck_assert(pick(KIND_BCAST, 255) && pick(KIND_ALLREDUCE, 8));
}
END_TEST

static int picked_of_64(void)
{
    int picked = 0;
    for (int i = 0; i < 64; i++) {
        picked += pick(KIND_ALLTOALLV, 0);
    }
    return picked;
}

START_TEST(picks_uneven_calls_while_some_are_large)
{
    probes_note(&probes, KIND_ALLREDUCE, false);
    ck_assert_int_eq(picked_of_64(), 64);
    probes_note(&probes, KIND_ALLREDUCE, false);
    probes_note(&probes, KIND_ALLTOALLV, true);
    ck_assert_int_le(picked_of_64(), 2);
    probes_note(&probes, KIND_ALLTOALLV, false);
    ck_assert_int_eq(picked_of_64(), 64);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, probes_ever_more_rarely_but_once_in_a_stride);
    tcase_add_test(tests, no_place_in_any_loop_escapes);
    tcase_add_test(tests, picks_large_calls_and_every_reduction_that_a_gpu_could_take);
    tcase_add_test(tests, picks_small_calls_only_for_a_time_limit);
    tcase_add_test(tests, picks_uneven_calls_while_some_are_large);
}
