#include "runtime/cuda/gpu.h"
#include "runtime/memory/scratch.h"
#include "runtime/runtime.h"
#include "tests/mpi/support/memory.h"
#include "tests/sim/sim.h"
#include "tests/unit/unit.h"

static int parts_created, destroyed_alive, destroyed_dead;

static CUresult create_part(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    parts_created++;
    return cuCtxGetCurrent(part);
}

static void destroy_part(void *part, bool context_alive)
{
    (void)part;
    ++*(context_alive ? &destroyed_alive : &destroyed_dead);
}

static const onc_part_class_t part_class = {sizeof(CUcontext), create_part, destroy_part};

static void hold_gpus(void)
{
    ck_assert(onc_driver_load());
    onc_gpus_retain();
}

static onc_gpu_t *current_gpu(void)
{
    onc_gpu_t *gpu = NULL;
    CU(onc_gpu_current(&gpu));
    return gpu;
}

static CUcontext current_context(void)
{
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    return context;
}

static void check_released(void)
{
    onc_gpus_release();
    ck_assert_uint_eq(sim_control()->counter(SIM_LIVE_STREAMS), 0);
    ck_assert_uint_eq(sim_control()->counter(SIM_PINNED_BYTES), 0);
}

START_TEST(never_creates_a_context)
{
    onc_gpu_t *gpu;
    ck_assert_int_eq(onc_gpu_current(&gpu), CUDA_ERROR_INVALID_CONTEXT);
    CU(cuInit(0));
    ck_assert_int_eq(onc_gpu_current(&gpu), CUDA_ERROR_INVALID_CONTEXT);
    ck_assert_int_eq(onc_gpu_of(&(onc_pointer_t){.device = 1}, &gpu), CUDA_ERROR_INVALID_CONTEXT);
    ck_assert_uint_eq(sim_control()->counter(SIM_CONTEXTS_CREATED), 0);
}
END_TEST

START_TEST(finds_the_gpu_of_any_memory_from_another_device)
{
    gpu_start();
    gpu_use(2);
    onc_gpu_t *owner = current_gpu(), *found;
    buffer_t buffer = buffer_new(_i, MIB);
    gpu_use(0);
    CUcontext before = current_context();
    onc_pointer_t pointer;
    ck_assert(onc_pointer_on_device(buffer.data, &pointer));
    CU(onc_gpu_of(&pointer, &found));
    ck_assert_ptr_eq(found, owner);
    ck_assert_int_eq(found->device, 2);
    bool switched = onc_gpu_enter(found);
    ck_assert_ptr_eq(current_context(), found->context);
    buffer_free(&buffer);
    onc_gpu_leave(switched);
    ck_assert_ptr_eq(current_context(), before);
    check_released();
}
END_TEST

START_TEST(managed_memory_goes_with_the_thread)
{
    gpu_start();
    gpu_use(2);
    onc_gpu_t *allocator = current_gpu(), *found;
    buffer_t buffer = buffer_new(MEMORY_MANAGED, MIB);
    onc_pointer_t pointer;
    ck_assert(onc_pointer_on_device(buffer.data, &pointer));
    gpu_use(0);
    CU(onc_gpu_of(&pointer, &found));
    ck_assert_ptr_eq(found, current_gpu());
    CU(cuCtxSetCurrent(NULL));
    CU(onc_gpu_of(&pointer, &found));
    ck_assert_ptr_eq(found, allocator);
    check_released();
}
END_TEST

START_TEST(replaces_a_gpu_after_a_reset)
{
    void *part;
    gpu_start();
    onc_gpu_t *old = current_gpu();
    CU(onc_gpu_part(old, ONC_PART_SCRATCH, &part_class, &part));
    ck_assert(onc_gpu_alive(old));
    gpu_reset();
    gpu_start();
    onc_gpu_t *fresh = current_gpu();
    ck_assert(!onc_gpu_alive(old) && onc_gpu_alive(fresh));
    ck_assert_uint_ne(old->serial, fresh->serial);
    check_released();
    ck_assert(destroyed_dead == 1 && destroyed_alive == 0);
}
END_TEST

START_TEST(keeps_a_part_until_the_last_release)
{
    void *first, *second;
    gpu_start();
    onc_gpu_t *gpu = current_gpu();
    CU(cuCtxSetCurrent(NULL));
    CU(onc_gpu_part(gpu, ONC_PART_SCRATCH, &part_class, &first));
    CU(onc_gpu_part(gpu, ONC_PART_SCRATCH, &part_class, &second));
    ck_assert(first == second && parts_created == 1 && *(CUcontext *)first == gpu->context);
    onc_gpus_retain();
    onc_gpus_release();
    ck_assert_int_eq(destroyed_alive, 0);
    check_released();
    ck_assert_int_eq(destroyed_alive, 1);
}
END_TEST

static const char *const set_up_calls[] = {"cuCtxGetId", "cuStreamCreateWithPriority"};

START_TEST(recovers_from_a_failed_set_up)
{
    onc_gpu_t *gpu;
    gpu_start();
    sim_control()->fail(set_up_calls[_i], _i + 1, 1, CUDA_ERROR_UNKNOWN);
    ck_assert_int_eq(onc_gpu_current(&gpu), CUDA_ERROR_UNKNOWN);
    ck_assert(onc_gpu_alive(current_gpu()));
    check_released();
}
END_TEST

START_TEST(makes_do_with_fewer_streams)
{
    gpu_start();
    sim_control()->fail("cuStreamCreateWithPriority", _i + 1, SIM_ALWAYS, CUDA_ERROR_OUT_OF_MEMORY);
    const onc_gpu_t *gpu = current_gpu();
    ck_assert_int_eq(__builtin_popcount(gpu->own_streams), _i);
    CU(cuStreamSynchronize(gpu->streams[ONC_STREAM_MARKS]));
    check_released();
}
END_TEST

START_TEST(gives_no_scratch_that_it_cannot_look_up)
{
    gpu_start();
    onc_runtime_start(NULL);
    onc_gpu_t *gpu = current_gpu();
    size_t before, after, total;
    uint64_t address = 0;
    CU(cuMemGetInfo(&before, &total));
    sim_control()->fail("cuPointerGetAttributes", 1, 1, CUDA_ERROR_UNKNOWN);
    ck_assert_int_ne(onc_scratch_get(gpu, SCRATCH_INPUT, &address), CUDA_SUCCESS);
    CU(cuMemGetInfo(&after, &total));
    ck_assert_uint_eq(after, before);
    CU(onc_scratch_get(gpu, SCRATCH_INPUT, &address));
    CU(cuMemsetD8(address, 0, onc_scratch_share(1)));
    onc_runtime_stop();
    check_released();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, hold_gpus, NULL);
    tcase_add_test(tests, never_creates_a_context);
    tcase_add_loop_test(tests, finds_the_gpu_of_any_memory_from_another_device, 0, MEMORY_MANAGED);
    tcase_add_test(tests, managed_memory_goes_with_the_thread);
    tcase_add_test(tests, replaces_a_gpu_after_a_reset);
    tcase_add_test(tests, keeps_a_part_until_the_last_release);
    ADD_FOR_EACH(tests, recovers_from_a_failed_set_up, set_up_calls);
    tcase_add_loop_test(tests, makes_do_with_fewer_streams, 0, 3);
    tcase_add_test(tests, gives_no_scratch_that_it_cannot_look_up);
}
