/*
 * We never queue anything on the legacy stream. It would wait for every blocking stream of the
 * application, and spoil a capture on any of them. An event on an empty blocking stream of our own
 * follows the legacy stream alone.
 */
#include "runtime/cuda/order.h"

#include "runtime/cuda/settings.h"

bool order_sees_capture(onc_gpu_t *gpu)
{
    CUstreamCaptureStatus unused = CU_STREAM_CAPTURE_STATUS_NONE;
    bool open = onc_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &unused) ==
                CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (open) {
        gpu->has_captured = true;
    }
    return open;
}

CUresult order_query_blocking_streams(onc_gpu_t *gpu)
{
    return order_sees_capture(gpu) ? CUDA_ERROR_NOT_READY
                                   : onc_cuda.cuStreamQuery(CU_STREAM_LEGACY);
}

static CUresult mark_context(onc_event_t *event, onc_gpu_t *gpu)
{
    return onc_cuda.cuCtxRecordEvent != NULL ? event_record_context(event, gpu)
                                             : onc_cuda.cuCtxSynchronize();
}

static CUresult mark(onc_event_t *event, onc_gpu_t *gpu)
{
    if (onc_cuda_settings.wait_for == ONC_WAIT_FOR_NONE) {
        return CUDA_SUCCESS;
    }
    return onc_cuda_settings.wait_for == ONC_WAIT_FOR_CONTEXT
               ? mark_context(event, gpu)
               : onc_event_record(event, gpu, gpu->streams[ONC_STREAM_MARKS]);
}

/* A query is cheaper than an event. But a capture could begin just before it, and so a program that
 * has been seen to capture always gets the event. */
CUresult onc_order_mark(onc_event_t *event, onc_gpu_t *gpu)
{
    bool switched = onc_gpu_enter(gpu);
    bool may_query = onc_cuda_settings.wait_for == ONC_WAIT_FOR_LEGACY && !gpu->has_captured;
    CUresult result = may_query ? order_query_blocking_streams(gpu) : CUDA_ERROR_NOT_READY;
    if (result == CUDA_ERROR_NOT_READY) {
        result = mark(event, gpu);
    }
    onc_gpu_leave(switched);
    return result;
}

CUresult onc_order_stream(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream)
{
    if (onc_stream_is_ordered(stream) && onc_cuda_settings.wait_for != ONC_WAIT_FOR_CONTEXT) {
        return CUDA_SUCCESS;
    }
    bool switched = onc_gpu_enter(gpu);
    CUresult result = mark(event, gpu);
    if (result == CUDA_SUCCESS && event->handle != NULL) {
        result = onc_cuda.cuStreamWaitEvent(gpu->streams[stream], event->handle, 0);
    }
    onc_gpu_leave(switched);
    return result;
}

CUresult onc_order_thread(onc_gpu_t *gpu)
{
    onc_event_t event = {0};
    bool switched = onc_gpu_enter(gpu);
    CUresult result = onc_order_mark(&event, gpu);
    if (result == CUDA_SUCCESS && event.handle != NULL) {
        result = onc_cuda.cuEventSynchronize(event.handle);
    }
    onc_event_clear(&event);
    onc_gpu_leave(switched);
    return result;
}
