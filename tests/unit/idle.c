/* The idle test and the wait for the application's work, also on a driver before CUDA 12.5. */
#include "runtime/cuda/idle.h"
#include "runtime/cuda/order.h"
#include "runtime/cuda/settings.h"
#include "runtime/util/clock.h"
#include "tests/mpi/support/hold.h"
#include "tests/sim/sim.h"
#include "tests/unit/operand.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <unistd.h>

static onc_gpu_t *gpu;
static hold_t *hold;
static CUstream blocking, non_blocking;

static void start(void)
{
    static char *no_arguments[2];
    test_setup(1, no_arguments);
    gpu = operand_gpu();
    hold = hold_new();
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CU(cuStreamCreate(&non_blocking, CU_STREAM_NON_BLOCKING));
}

static bool found_idle(void)
{
    ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
    return is_idle;
}

static void count_release(void *count, bool context_alive)
{
    *(int *)count += context_alive ? 1 : 100;
}

START_TEST(one_busy_period_has_one_grace)
{
    hold_start(hold, non_blocking);
    ck_assert(!found_idle());
    uint64_t queries = sim_control()->calls("cuEventQuery");
    ck_assert(!found_idle());
    ck_assert_uint_eq(sim_control()->calls("cuEventQuery"), queries + 1);
    ck_assert_uint_eq(sim_control()->calls("cuCtxRecordEvent"), 1);
    hold_release(hold);
    ck_assert(found_idle());
}
END_TEST

START_TEST(later_work_is_seen_too)
{
    hold_start(hold, non_blocking);
    ck_assert(!found_idle());
    hold_release(hold);
    hold_start(hold, blocking);
    ck_assert(!found_idle());
    hold_release(hold);
}
END_TEST

START_TEST(a_release_waits_for_the_next_idle_test)
{
    int released = 0;
    hold_start(hold, non_blocking);
    onc_release_when_idle(gpu, count_release, &released, ONC_RELEASE_SOON);
    hold_release(hold);
    onc_release_when_idle(gpu, count_release, &released, 1);
    ck_assert_int_eq(released, 2);
    onc_release_when_idle(gpu, count_release, &released, 1);
    ck_assert_int_eq(released, 2);
    gpu_reset();
    onc_gpus_drop_part(ONC_PART_IDLE);
    ck_assert_int_eq(released, 102);
}
END_TEST

static void *launch(void *has_returned)
{
    CU(cuCtxSetCurrent(gpu->context));
    hold_start(hold, non_blocking);
    *(atomic_bool *)has_returned = true;
    return NULL;
}

START_TEST(another_thread_launches_only_once_the_gate_is_open)
{
    pthread_t thread;
    atomic_bool has_returned = false;
    uint64_t launches = sim_control()->calls("cuLaunchKernel");
    ck_assert(onc_idle_begin(gpu, ONC_BRIEFLY));
    ck_assert_int_eq(pthread_create(&thread, NULL, launch, &has_returned), 0);
    usleep(100000);
    ck_assert_uint_eq(sim_control()->calls("cuLaunchKernel"), launches);
    /* With 1, nobody opens the gate, and it must open by itself. */
    if (_i == 0)
        onc_idle_end();
    pthread_join(thread, NULL);
    ck_assert(has_returned);
    hold_release(hold);
}
END_TEST

START_TEST(during_a_capture_it_knows_what_was_launched_before_and_beside_it)
{
    CUgraph graph;
    CUstream captured;
    CU(cuStreamCreate(&captured, CU_STREAM_NON_BLOCKING));
    ck_assert(found_idle());
    hold_start(hold, non_blocking);
    CU(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    ck_assert(!found_idle());
    hold_release(hold);
    ck_assert(found_idle());
    hold_start(hold, non_blocking);
    ck_assert(!found_idle());
    hold_release(hold);
    CU(cuStreamEndCapture(captured, &graph));
    ck_assert(found_idle());
}
END_TEST

START_TEST(an_old_driver_sees_all_streams)
{
    onc_cuda.cuCtxRecordEvent = NULL;
    hold_start(hold, non_blocking);
    ck_assert(!found_idle());
    hold_release(hold);
    ck_assert(onc_idle_begin(gpu, SECOND) || (usleep(100000) == 0 && onc_idle_begin(gpu, SECOND)));
}
END_TEST

START_TEST(an_old_driver_can_wait_for_the_context)
{
    onc_cuda.cuCtxRecordEvent = NULL;
    onc_cuda_settings.wait_for = ONC_WAIT_FOR_CONTEXT;
    hold_briefly(hold, non_blocking);
    CU(onc_order_thread(gpu));
    CU(cuStreamQuery(non_blocking));
    hold_release(hold);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, NULL);
    tcase_add_test(tests, one_busy_period_has_one_grace);
    tcase_add_test(tests, later_work_is_seen_too);
    tcase_add_test(tests, a_release_waits_for_the_next_idle_test);
    tcase_add_loop_test(tests, another_thread_launches_only_once_the_gate_is_open, 0, 2);
    tcase_add_test(tests, during_a_capture_it_knows_what_was_launched_before_and_beside_it);
    tcase_add_test(tests, an_old_driver_sees_all_streams);
    tcase_add_test(tests, an_old_driver_can_wait_for_the_context);
}
