/* The check of the lock order, which is called directly so that every build tests it. */
#include "runtime/util/lock.h"
#include "tests/unit/unit.h"

#include <signal.h>

static onc_mutex_t outer = ONC_RECURSIVE_MUTEX(ONC_LOCK_NBC_TAG);
static onc_mutex_t inner = ONC_MUTEX(ONC_LOCK_GPU), sibling = ONC_MUTEX(ONC_LOCK_GPU);

START_TEST(allows_the_listed_order_and_recursion)
{
    capture_stderr();
    for (int round = 0; round < 2; round++) {
        onc_lock_order_enter(&outer);
        onc_lock_order_enter(&inner);
        onc_lock_order_enter(&outer);
        onc_lock_order_leave(&outer);
        onc_lock_order_leave(&inner);
        onc_lock_order_leave(&outer);
    }
    ck_assert_str_eq(captured_stderr(), "");
}
END_TEST

static onc_mutex_t *const forbidden[] = {&outer, &inner, &sibling};

START_TEST(aborts_on_any_other_order)
{
    capture_stderr();
    onc_lock_order_enter(&inner);
    onc_lock_order_enter(forbidden[_i]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, allows_the_listed_order_and_recursion);
    tcase_add_loop_test_raise_signal(tests, aborts_on_any_other_order, SIGABRT, 0,
                                     sizeof forbidden / sizeof *forbidden);
}
