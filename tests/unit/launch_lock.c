/*
 * The launch lock: the oldest request wins, also when processes see requests in
 * different orders.
 */
#include "collectives/agree/launch_lock.h"
#include "tests/unit/unit.h"

static lock_request_t older, younger;

START_TEST(one_request_holds_it_at_a_time)
{
    ck_assert_int_eq(launch_lock_request(&younger, 5, 0), LOCK_HELD);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_CONTESTED);
    launch_lock_use(&younger);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_IN_USE);
    ck_assert(younger.held && !older.held);
    launch_lock_release(&younger);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_HELD);
}
END_TEST

static const struct {
    uint64_t age, tie_break;
} losers[] = {{4, 0}, {3, 8}};

START_TEST(a_request_that_yields_cannot_overtake_an_older_one)
{
    uint64_t age = losers[_i].age, tie_break = losers[_i].tie_break;
    ck_assert_int_eq(launch_lock_request(&younger, age, tie_break), LOCK_HELD);
    ck_assert_int_eq(launch_lock_request(&older, 3, 7), LOCK_CONTESTED);
    launch_lock_yield(&younger);
    ck_assert_int_eq(launch_lock_request(&younger, age, tie_break), LOCK_CONTESTED);
    ck_assert_int_eq(launch_lock_request(&older, 3, 7), LOCK_HELD);
    launch_lock_yield(&older);
    ck_assert_int_eq(launch_lock_request(&younger, age, tie_break), LOCK_CONTESTED);
    launch_lock_release(&older);
    ck_assert_int_eq(launch_lock_request(&younger, age, tie_break), LOCK_HELD);
}
END_TEST

START_TEST(a_request_without_the_lock_does_not_free_it)
{
    lock_request_t never_made = {0};
    launch_lock_request(&older, 1, 0);
    launch_lock_use(&older);
    launch_lock_request(&younger, 2, 0);
    launch_lock_yield(&younger);
    launch_lock_release(&younger);
    launch_lock_release(&never_made);
    ck_assert_int_eq(launch_lock_request(&younger, 0, 0), LOCK_IN_USE);
}
END_TEST

START_TEST(later_calls_are_younger_than_any_seen_so_far)
{
    launch_lock_request(&younger, 41, 0);
    launch_lock_request(&older, 7, 0);
    ck_assert_uint_eq(launch_lock_clock(), 42);
}
END_TEST

START_TEST(a_rival_can_tell_a_reservation)
{
    launch_lock_reserve(&younger, 5, 0);
    ck_assert(younger.held);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_RESERVED);
    launch_lock_use(&younger);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_IN_USE);
    launch_lock_yield(&younger);
    ck_assert_int_eq(launch_lock_request(&younger, 1, 0), LOCK_HELD);
    ck_assert_int_eq(launch_lock_request(&older, 3, 0), LOCK_CONTESTED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_rival_can_tell_a_reservation);
    tcase_add_test(tests, one_request_holds_it_at_a_time);
    ADD_FOR_EACH(tests, a_request_that_yields_cannot_overtake_an_older_one, losers);
    tcase_add_test(tests, a_request_without_the_lock_does_not_free_it);
    tcase_add_test(tests, later_calls_are_younger_than_any_seen_so_far);
}
