/* Which calls ranks agree on while they have seen no device buffers. */
#include "collectives/agree/probes.h"
#include "tests/unit/unit.h"

static probes_t probes;
static uint64_t calls;

static pick_t pick(uint64_t bytes, bool reduces)
{
    return probes_pick(&probes, ++calls, bytes, reduces);
}

START_TEST(probes_ever_more_rarely_but_once_in_a_stride)
{
    uint64_t last = 0, picked = 0;
    while (calls < 64000) {
        bool probe = pick((1 << 20) - 1, false) == PICK_YES;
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
            if (pick(8, false) == PICK_YES && !seen[call % period]) {
                seen[call % period] = true;
                unseen--;
            }
        }
        ck_assert_msg(unseen == 0, "%d places of a loop of %d were never probed", unseen, period);
    }
}
END_TEST

START_TEST(probes_large_calls_and_every_reduction_that_a_gpu_could_take)
{
    while (calls < 16) {
        pick(8, true);
    }
    ck_assert_int_eq(pick(255, true), PICK_NO);
    ck_assert_int_eq(pick(256, false), PICK_NO);
    ck_assert_int_eq(pick(256, true), PICK_YES);
    ck_assert_int_eq(pick(256, true), PICK_YES);
    ck_assert_int_eq(pick(1 << 20, false), PICK_UNLESS_SIZES_DIFFER);
}
END_TEST

static int host_calls_until_inactive(bool cheap)
{
    int count = 0;
    for (probes_note(&probes, true, cheap); probes.active && count < 1000; count++) {
        probes_note(&probes, false, cheap);
    }
    return count;
}

START_TEST(gives_up_later_after_each_return_and_never_in_shared_memory)
{
    ck_assert_int_eq(host_calls_until_inactive(false), 64);
    ck_assert_int_eq(host_calls_until_inactive(false), 256);
    probes = (probes_t){0};
    ck_assert_int_eq(host_calls_until_inactive(true), 1000);
}
END_TEST

void add_tests(TCase *tests)
{
    settings.nccl_min_bytes_between_nodes = 256;
    tcase_add_test(tests, probes_ever_more_rarely_but_once_in_a_stride);
    tcase_add_test(tests, no_place_in_any_loop_escapes);
    tcase_add_test(tests, probes_large_calls_and_every_reduction_that_a_gpu_could_take);
    tcase_add_test(tests, gives_up_later_after_each_return_and_never_in_shared_memory);
}
