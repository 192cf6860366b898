/* Start-up, devices, contexts and injected faults. */
#include "tests/sim/check/support.h"

#include <signal.h>
#include <unistd.h>

static void expect_bus_id(CUdevice device, const char *expected)
{
    char id[16];
    OK(cuDeviceGetPCIBusId(id, sizeof id, device));
    ck_assert_str_eq(id, expected);
}

TEST(calls_need_init_and_then_a_context)
{
    CUcontext context;
    CUdeviceptr buffer;
    GIVES(cuCtxGetCurrent(&context), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    GIVES(cuMemAlloc(&buffer, 1), CUDA_ERROR_INVALID_CONTEXT);
    GIVES(cuStreamQuery(NULL), CUDA_ERROR_INVALID_CONTEXT);
    COUNTS(SIM_CONTEXTS_CREATED, 0);
}

static void expect_shut_down(void)
{
    CUcontext context;
    _exit(cuCtxGetCurrent(&context) != CUDA_ERROR_DEINITIALIZED);
}

PARALLEL_TEST(early_exit_handlers_find_the_driver_shut_down, 1)
{
    atexit(expect_shut_down);
    start_cuda(0);
    exit(1);
}

TEST(visible_devices_are_named_by_index_or_uuid)
{
    setenv("ONC_SIM_BUS_IDS", "0000:01:00.0,0000:02:00.0,0000:8a:00.0,0001:c1:00.0", 1);
    setenv("CUDA_VISIBLE_DEVICES", "3,GPU-51300002,nonsense,0", 1);
    int count;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 2);
    expect_bus_id(0, "0001:C1:00.0");
    expect_bus_id(1, "0000:8A:00.0");
}

TEST(an_empty_list_hides_every_device)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    GIVES(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

TEST(a_reset_destroys_everything_but_the_handle)
{
    static int word;
    CUcontext before = start_cuda(0);
    const CUdeviceptr buffer = new_buffer(1);
    new_stream(0);
    OK(cuMemHostRegister(&word, sizeof word, 0));
    OK(cuDevicePrimaryCtxReset(0));
    GIVES(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    ck_assert_ptr_eq(start_cuda(0), before);
    GIVES(cuMemFree(buffer), CUDA_ERROR_INVALID_VALUE);
    GIVES(cuMemHostUnregister(&word), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    COUNTS(SIM_LIVE_STREAMS, 0);
    COUNTS(SIM_CONTEXTS_CREATED, 2);
}

FATAL_TEST(an_event_does_not_survive_a_reset, SIGABRT, "destroyed or invalid event")
{
    CUevent old, fresh;
    start_cuda(0);
    OK(cuEventCreate(&old, 0));
    OK(cuDevicePrimaryCtxReset(0));
    start_cuda(0);
    OK(cuEventCreate(&fresh, 0));
    cuEventDestroy(old);
}

FATAL_TEST(a_stream_does_not_survive_its_context, SIGABRT, "destroyed or invalid stream")
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, NULL, 0, 1));
    CUstream stream = new_stream(0);
    OK(cuCtxDestroy(context));
    cuStreamQuery(stream);
}

TEST(faults_follow_the_environment)
{
    setenv("OMPI_COMM_WORLD_RANK", "1", 1);
    setenv("ONC_SIM_FAIL", "cuInit:rank=0,cuMemAlloc:rank=1:nth=2:times=1", 1);
    start_cuda(0);
    CUdeviceptr buffer = new_buffer(1);
    GIVES(cuMemAlloc(&buffer, 1), CUDA_ERROR_OUT_OF_MEMORY);
    new_buffer(1);
    ck_assert_uint_eq(sim_control()->calls("cuMemAlloc"), 3);
    COUNTS(SIM_DEVICE_BYTES, 2);
}

TEST(faults_can_be_set_and_cleared_at_run_time)
{
    start_cuda(0);
    sim_control()->fail("cuCtxSynchronize", 1, SIM_ALWAYS, CUDA_ERROR_ECC_UNCORRECTABLE);
    GIVES(cuCtxSynchronize(), CUDA_ERROR_ECC_UNCORRECTABLE);
    GIVES(cuCtxSynchronize(), CUDA_ERROR_ECC_UNCORRECTABLE);
    sim_control()->clear_faults();
    OK(cuCtxSynchronize());
}

FATAL_TEST(a_mistyped_fault_is_refused, SIGABRT, "ONC_SIM_FAIL has \"rnak=1\"")
{
    setenv("ONC_SIM_FAIL", "cuInit:rnak=1", 1);
    cuInit(0);
}

#if CUDA_VERSION >= 12040
static CUgreenCtx enter_green_context(void)
{
    CUdevResource whole;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevResourceGenerateDesc(&description, &whole, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxSetCurrent(context));
    return green;
}

TEST(a_green_context_has_its_own_default_stream_and_no_memory)
{
    CUcontext primary = start_cuda(0), owner;
    enter_green_context();
    OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, new_buffer(1)));
    ck_assert_ptr_eq(owner, primary);
    hold_stream(CU_STREAM_LEGACY);
    GIVES(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
    OK(cuCtxSetCurrent(primary));
    OK(cuStreamQuery(CU_STREAM_LEGACY));
    release_stream();
}

FATAL_TEST(a_stream_does_not_survive_its_green_context, SIGABRT, "green context was destroyed")
{
    CUcontext primary = start_cuda(0);
    CUgreenCtx green = enter_green_context();
    CUstream stream = new_stream(0);
    OK(cuCtxSetCurrent(primary));
    OK(cuGreenCtxDestroy(green));
    cuStreamDestroy(stream);
}
#endif

TEST(a_full_card_refuses_streams)
{
    CUstream stream;
    setenv("ONC_SIM_MEMORY_MIB", "16", 1);
    start_cuda(0);
    const CUdeviceptr most = new_buffer(12 * MIB);
    GIVES(cuStreamCreate(&stream, 0), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree(most));
    OK(cuStreamCreate(&stream, 0));
}

TEST(managed_memory_faults_on_a_full_card)
{
    CUdeviceptr managed;
    setenv("ONC_SIM_MEMORY_MIB", "16", 1);
    start_cuda(0);
    OK(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
    const CUdeviceptr all = new_buffer(16 * MIB);
    capture_messages();
    launch_copy(managed, all, 64, (signal_t){0});
    GIVES(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_message("no room");
}
