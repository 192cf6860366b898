/* What the NCCL route remembers of failed attempts. */
#include "collectives/routes/nccl/failures.h"

#include "runtime/util/clock.h"
#include "tests/unit/unit.h"

START_TEST(failures_are_counted_apart_and_forgotten_after_ten_minutes)
{
    ck_assert(!nccl_failures_exist());
    nccl_failures_note(1, 0);
    nccl_failures_note(2, 0);
    nccl_failures_note(1, 100 * SECOND);
    ck_assert(nccl_failures_exist());
    ck_assert_uint_eq(nccl_failures_count(1, 599 * SECOND), 2);
    ck_assert_uint_eq(nccl_failures_count(3, 599 * SECOND), 0);
    ck_assert_uint_eq(nccl_failures_count(1, 600 * SECOND), 1);
    ck_assert_uint_eq(nccl_failures_count(2, 600 * SECOND), 0);
}
END_TEST

START_TEST(the_oldest_setbacks_make_room)
{
    for (uint64_t subject = 1; subject <= 1000; subject++) {
        nccl_failures_note(subject, 0);
    }
    ck_assert_uint_eq(nccl_failures_count(1, 0), 0);
    ck_assert_uint_eq(nccl_failures_count(900, 0), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, failures_are_counted_apart_and_forgotten_after_ten_minutes);
    tcase_add_test(tests, the_oldest_setbacks_make_room);
}
