/* The idle test and the wait for the application's work, also on a driver before CUDA 12.5. */
#include "runtime/cuda/idle.h"
#include "runtime/cuda/order.h"
#include "runtime/cuda/settings.h"
#include "tests/mpi/support/hold.h"
#include "tests/sim/sim.h"
#include "tests/unit/operand.h"
#include "tests/unit/unit.h"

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

static void count_release(void *count, bool context_alive)
{
    *(int *)count += context_alive ? 1 : 100;
}

START_TEST(one_busy_period_has_one_grace)
{
    hold_start(hold, non_blocking);
    ck_assert(!onc_gpu_idle(gpu));
    uint64_t queries = sim_control()->calls("cuEventQuery");
    ck_assert(!onc_gpu_idle(gpu));
    ck_assert_uint_eq(sim_control()->calls("cuEventQuery"), queries + 1);
    ck_assert_uint_eq(sim_control()->calls("cuCtxRecordEvent"), 1);
    hold_release(hold);
    ck_assert(onc_gpu_idle(gpu));
}
END_TEST

START_TEST(later_work_is_seen_too)
{
    hold_start(hold, non_blocking);
    ck_assert(!onc_gpu_idle(gpu));
    hold_release(hold);
    hold_start(hold, blocking);
    ck_assert(!onc_gpu_idle(gpu));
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

START_TEST(the_test_can_be_switched_off)
{
    onc_cuda_settings.idle_test = false;
    hold_start(hold, non_blocking);
    ck_assert(onc_gpu_idle(gpu));
    ck_assert_uint_eq(sim_control()->calls("cuCtxRecordEvent"), 0);
    hold_release(hold);
}
END_TEST

START_TEST(an_old_driver_sees_blocking_streams)
{
    onc_cuda.cuCtxRecordEvent = NULL;
    hold_start(hold, blocking);
    ck_assert(!onc_gpu_idle(gpu));
    hold_release(hold);
    ck_assert(onc_gpu_idle(gpu));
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
    tcase_add_test(tests, the_test_can_be_switched_off);
    tcase_add_test(tests, an_old_driver_sees_blocking_streams);
    tcase_add_test(tests, an_old_driver_can_wait_for_the_context);
}
