/* The order of stream work, and what kernels may touch. */
#include "tests/sim/check/support.h"

#include <sched.h>

static void expect_illegal_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, const char *words)
{
    capture_messages();
    launch_copy(to, from, bytes, (signal_t){0});
    GIVES(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    GIVES(cuStreamQuery(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_message(words);
}

static CUevent mark(CUstream stream)
{
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    return event;
}

TEST(work_is_late_unless_waited_for)
{
    setenv("ONC_SIM_DELAY_US", "2000000000", 1);
    start_cuda(0);
    const CUdeviceptr buffer = new_words(1, 1);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuMemsetD32Async(buffer, 2, 1, stream));
    ck_assert_uint_eq(word_at(buffer), 1);
    GIVES(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    OK(cuStreamSynchronize(stream));
    ck_assert_uint_eq(word_at(buffer), 2);
}

TEST(only_blocking_streams_wait_for_the_legacy_stream)
{
    start_cuda(0);
    hold_stream(NULL);
    CUevent blocked = mark(new_stream(0));
    CUevent unblocked = mark(new_stream(CU_STREAM_NON_BLOCKING));
    while (cuEventQuery(unblocked) == CUDA_ERROR_NOT_READY) {
        sched_yield();
    }
    GIVES(cuEventQuery(blocked), CUDA_ERROR_NOT_READY);
    release_stream();
    OK(cuEventSynchronize(blocked));
}

TEST(the_legacy_stream_and_event_waits_follow_other_streams)
{
    setenv("ONC_SIM_DELAY_US", "0", 1);
    start_cuda(0);
    CUstream held = new_stream(0), waiting = new_stream(CU_STREAM_NON_BLOCKING);
    hold_stream(held);
    OK(cuStreamWaitEvent(waiting, mark(NULL), 0));
    CUevent last = mark(waiting);
    OK(cuEventSynchronize(mark(new_stream(CU_STREAM_NON_BLOCKING))));
    GIVES(cuEventQuery(last), CUDA_ERROR_NOT_READY);
    release_stream();
    OK(cuEventSynchronize(last));
}

TEST(kernels_reach_device_and_registered_memory)
{
    static _Alignas(16) unsigned host[50001];
    start_cuda(0);
    OK(cuMemHostRegister(host, sizeof host, 0));
    launch_copy((CUdeviceptr)host, new_words(50001, 7), sizeof host, (signal_t){0});
    OK(cuCtxSynchronize());
    ck_assert(host[0] == 7 && host[50000] == 7);
}

TEST(one_byte_too_many_is_a_sticky_error)
{
    start_cuda(0);
    expect_illegal_copy(new_buffer(100), new_buffer(101), 101, "offset 100 of a buffer of 100");
    OK(cuDevicePrimaryCtxReset(0));
    start_cuda(0);
    OK(cuCtxSynchronize());
}

TEST(a_misaligned_vector_is_a_sticky_error)
{
    start_cuda(0);
    capture_messages();
    launch_copy(new_buffer(32) + 8, new_buffer(32), 16, (signal_t){0});
    GIVES(cuCtxSynchronize(), CUDA_ERROR_MISALIGNED_ADDRESS);
    expect_message("onc_copy touched 16 bytes");
}

TEST(kernels_cannot_reach_freed_memory)
{
    start_cuda(0);
    const CUdeviceptr to = new_buffer(16), from = new_buffer(16);
    launch_copy(to, from, 16, (signal_t){0});
    OK(cuMemFree(to));
    expect_illegal_copy(to, from, 16, "not allocated");
}

TEST(kernels_cannot_reach_another_context)
{
    start_cuda(1);
    const CUdeviceptr elsewhere = new_buffer(16);
    start_cuda(0);
    expect_illegal_copy(new_buffer(16), elsewhere, 16, "has no access");
}

TEST(stream_writes_cannot_reach_pageable_memory)
{
    static uint64_t flag;
    start_cuda(0);
    capture_messages();
    OK(cuStreamWriteValue64(NULL, (CUdeviceptr)&flag, 1, 0));
    GIVES(cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_message("not device or registered memory");
    ck_assert_uint_eq(flag, 0);
}

TEST(a_kernel_can_fail_after_its_launch)
{
    start_cuda(0);
    sim_control()->fail("kernel", 1, 1, SIM_USUAL_ERROR);
    CUdeviceptr buffer = new_buffer(16);
    launch_copy(buffer, buffer, 16, (signal_t){0});
    GIVES(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
    GIVES(cuMemAlloc(&buffer, 1), CUDA_ERROR_LAUNCH_FAILED);
}
