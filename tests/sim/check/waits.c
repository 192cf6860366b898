/* What waits for a busy context, what spoils a capture, and what a host function may call. */
#include "tests/sim/check/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static CUcontext context;
static CUdeviceptr buffer;
static CUmodule module;
static CUgraph graph;
static CUevent event;
static CUstream own, own_blocking;
static char registered[64];

static void start(void)
{
    CUfunction function;
    CUgraphNode node;
    context = start_cuda(0);
    buffer = new_buffer(16);
    own = new_stream(CU_STREAM_NON_BLOCKING);
    own_blocking = new_stream(0);
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuMemHostRegister(registered, sizeof registered, 0));
    OK(cuModuleLoadData(&module, ""));
    OK(cuModuleGetFunction(&function, module, "hold"));
    OK(cuGraphCreate(&graph, 0));
    const CUDA_KERNEL_NODE_PARAMS launch = {function, 1,    1,   1, 1, 1, 1, 0, (void *[]){&buffer},
                                            NULL,     NULL, NULL};
    OK(cuGraphAddKernelNode(&node, graph, NULL, 0, &launch));
}

static void *call_beside(void *function)
{
    OK(cuCtxSetCurrent(context));
    ((void (*)(void))function)();
    return NULL;
}

static pthread_t beside(void (*function)(void))
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, call_beside, (void *)function));
    return thread;
}

static atomic_bool launched;

static void launch_and_tell(void)
{
    OK(cuMemsetD8Async((CUdeviceptr)registered, 0, 0, own));
    launched = true;
}

static void expect_wait(void (*call)(void), bool holds_up_launches)
{
    start();
    hold_stream(new_stream(CU_STREAM_NON_BLOCKING));
    const pthread_t waiter = beside(call);
    while (sim_control()->counter(SIM_CONTEXT_WAITERS) == 0) {
        usleep(100);
    }
    const pthread_t launcher = beside(launch_and_tell);
    for (int polls = 0; !launched && (!holds_up_launches || polls < 100); polls++) {
        usleep(100);
    }
    ck_assert(launched != holds_up_launches);
    release_stream();
    pthread_join(waiter, NULL);
    pthread_join(launcher, NULL);
}

#define WAIT_TEST(name, call, holds_up_launches)                                                   \
    static void name##_call(void)                                                                  \
    {                                                                                              \
        OK(call);                                                                                  \
    }                                                                                              \
    TEST(name)                                                                                     \
    {                                                                                              \
        expect_wait(name##_call, holds_up_launches);                                               \
    }

WAIT_TEST(freeing_holds_up_launches, cuMemFree(buffer), true)
WAIT_TEST(unregistering_holds_up_launches, cuMemHostUnregister(registered), true)
WAIT_TEST(loading_holds_up_launches, cuModuleLoadData(&module, ""), true)
WAIT_TEST(making_a_graph_holds_up_launches, cuGraphInstantiate(&(CUgraphExec){0}, graph, 0), true)
#if CUDA_VERSION >= 12010
WAIT_TEST(setting_flags_holds_up_launches, cuCtxSetFlags(CU_CTX_SYNC_MEMOPS), true)
#endif
WAIT_TEST(unloading_waits_alone, cuModuleUnload(module), false)

static bool stream_gets_on(CUstream stream)
{
    OK(cuEventRecord(event, stream));
    usleep(20000);
    return cuEventQuery(event) == CUDA_SUCCESS;
}

TEST(work_waits_after_a_kernel_is_first_asked_for)
{
    CUfunction function;
    start();
    hold_stream(new_stream(CU_STREAM_NON_BLOCKING));
    OK(cuModuleGetFunction(&function, module, "hold"));
    OK(cuEventRecord(event, own));
    OK(cuEventSynchronize(event));
    OK(cuModuleGetFunction(&function, module, "onc_copy"));
    ck_assert(!stream_gets_on(own));
    release_stream();
    OK(cuEventSynchronize(event));
}

TEST(only_the_legacy_stream_sees_other_blocking_streams)
{
    start();
    hold_stream(new_stream(0));
    GIVES(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    OK(cuEventRecord(event, own_blocking));
    OK(cuEventSynchronize(event));
    OK(cuEventRecord(event, NULL));
    ck_assert(!stream_gets_on(own_blocking));
    release_stream();
}

TEST(a_context_event_covers_earlier_work_on_every_stream)
{
    start();
    OK(cuCtxRecordEvent(context, event));
    hold_stream(new_stream(CU_STREAM_NON_BLOCKING));
    OK(cuEventQuery(event));
    OK(cuCtxRecordEvent(context, event));
    GIVES(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuStreamWaitEvent(own, event, 0));
    ck_assert(!stream_gets_on(own));
    release_stream();
    OK(cuEventSynchronize(event));
}

static void relax(void)
{
    OK(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED}));
}

static void query_own(void)
{
    cuStreamQuery(own);
}

static void query_own_relaxed(void)
{
    relax();
    OK(cuStreamQuery(own_blocking));
}

static void query_legacy_relaxed(void)
{
    relax();
    cuStreamQuery(NULL);
}

static void ask_for_capture(void)
{
    GIVES(cuStreamIsCapturing(NULL, &(CUstreamCaptureStatus){0}),
          CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

static void record_context_relaxed(void)
{
    relax();
    GIVES(cuCtxRecordEvent(context, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

static bool spoils(void (*call)(void), unsigned stream_flags, CUstreamCaptureMode mode)
{
    CUstream stream = new_stream(stream_flags);
    OK(cuStreamBeginCapture(stream, mode));
    pthread_join(beside(call), NULL);
    return cuStreamEndCapture(stream, &graph) != CUDA_SUCCESS;
}

TEST(another_thread_can_spoil_a_capture)
{
    start();
    ck_assert(spoils(query_own, CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert(!spoils(query_own, CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    ck_assert(!spoils(query_own_relaxed, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert(spoils(query_legacy_relaxed, 0, CU_STREAM_CAPTURE_MODE_RELAXED));
    ck_assert(!spoils(query_legacy_relaxed, CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert(!spoils(ask_for_capture, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ck_assert(
        spoils(record_context_relaxed, CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_RELAXED));
}

static void ask_for_context(void *result)
{
    *(CUresult *)result = cuCtxGetCurrent(&(CUcontext){0});
}

TEST(a_host_function_may_not_call_the_driver)
{
    CUresult result = CUDA_SUCCESS;
    start();
    OK(cuLaunchHostFunc(own, ask_for_context, &result));
    OK(cuStreamSynchronize(own));
    GIVES(result, CUDA_ERROR_NOT_PERMITTED);
}

TEST(managed_memory_serves_another_device_but_names_its_allocator)
{
    CUdeviceptr managed;
    CUcontext named;
    start();
    OK(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    start_cuda(1);
    OK(cuStreamWriteValue64(NULL, managed, 7, 0));
    ck_assert_uint_eq(word_at(managed), 7);
    OK(cuPointerGetAttribute(&named, CU_POINTER_ATTRIBUTE_CONTEXT, managed));
    ck_assert_ptr_eq(named, context);
}
