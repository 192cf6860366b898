/* Withdrawing launches that cannot start, and doing their work exactly once on the host. */
#include "runtime/transfer/claim.h"
#include "runtime/datatype/reduction.h"
#include "tests/mpi/support/hold.h"
#include "tests/mpi/support/memory.h"
#include "tests/unit/ipc_peer.h"
#include "tests/unit/unit.h"

enum {
    LAUNCHES = 3,
    BYTES = 4096
};

static onc_gpu_t *gpu;
static hold_t *hold;
static CUstream side;
static buffer_t addend, total;

static void start(void)
{
    static char *no_arguments[2];
    test_setup(1, no_arguments);
    gpu = ipc_start();
    hold = hold_new();
    CU(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    CU(onc_module_load(gpu));
    addend = buffer_new(MEMORY_DEVICE, BYTES);
    total = buffer_new(MEMORY_DEVICE, BYTES);
    buffer_set_ramp(&addend, 1, 1);
    buffer_set_ramp(&total, 0, 0);
}

/* It leaves side work behind. */
static void launch_briefly(void)
{
    hold_launch(hold, side);
    *(atomic_uint *)hold_release_word(hold) = 1;
}

/* The application's kernel takes the GPU just before the launch with that number, if any. */
static void add_thrice(onc_claim_t *claim, onc_event_t *end, int first_stalled)
{
    const uint64_t sources[] = {device_address(addend.data), device_address(total.data)};
    reduction_t sum;
    ck_assert(onc_reduction_find(MPI_SUM, MPI_UINT32_T, &sum));
    for (int i = 0; i < LAUNCHES; i++) {
        launcher_t launcher;
        if (i == first_stalled)
            hold_whole_gpu(hold, side);
        onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, &sum);
        onc_claim_cover(claim, &launcher);
        onc_launcher_add(&launcher, FOLD_TOTAL, BYTES, sources, 2, &sources[1], 1);
        CU(onc_launcher_close(&launcher, 0));
    }
    CU(onc_claim_record_end(claim, end, gpu, ONC_STREAM_KERNELS));
}

static void run(int first_stalled)
{
    onc_claim_t claim = {0};
    onc_event_t end = {0};
    CUresult result;
    add_thrice(&claim, &end, first_stalled);
    while ((result = onc_claim_poll(&claim, &end)) == CUDA_ERROR_NOT_READY) {
        if (onc_claim_needs_relaunch(&claim))
            add_thrice(&claim, &end, -1);
    }
    CU(result);
}

START_TEST(kernels_may_stall_until_side_work_has_been_waited_for)
{
    CUstream other;
    CU(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    hold_start(hold, CU_STREAM_LEGACY);
    ck_assert(!onc_kernels_may_stall(gpu));
    hold_release(hold);
    hold_start(hold, side);
    CU(cuStreamSynchronize(other));
    ck_assert(onc_kernels_may_stall(gpu));
    hold_release(hold);
    ck_assert(!onc_kernels_may_stall(gpu));
    launch_briefly();
    ck_assert(onc_kernels_may_stall(gpu));
    CU(cuCtxSynchronize());
    ck_assert(!onc_kernels_may_stall(gpu));
}
END_TEST

START_TEST(side_work_beside_a_kernel_without_a_claim_ends_such_kernels)
{
    onc_claim_t claim = {0};
    ck_assert(onc_claim_waive(&claim, gpu));
    launch_briefly();
    onc_claim_end(&claim, true);
    CU(cuCtxSynchronize());
    ck_assert(!onc_claim_waive(&claim, gpu));
}
END_TEST

START_TEST(the_host_goes_on_where_the_kernels_stopped)
{
    launch_briefly();
    while (cuStreamQuery(side) == CUDA_ERROR_NOT_READY) {
    }
    run(_i);
    buffer_check_ramp(&total, LAUNCHES, LAUNCHES);
    /* The application's own small upload must not wait for our kernel. */
    buffer_set_ramp(&addend, 1, 1);
    run(-1);
    hold_release(hold);
    CU(cuCtxSynchronize());
    buffer_check_ramp(&total, 2 * LAUNCHES, 2 * LAUNCHES);
    run(-1);
    buffer_check_ramp(&total, 3 * LAUNCHES, 3 * LAUNCHES);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, ipc_stop);
    tcase_add_test(tests, kernels_may_stall_until_side_work_has_been_waited_for);
    tcase_add_test(tests, side_work_beside_a_kernel_without_a_claim_ends_such_kernels);
    tcase_add_loop_test(tests, the_host_goes_on_where_the_kernels_stopped, 0, LAUNCHES);
}
