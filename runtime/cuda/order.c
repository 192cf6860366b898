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
    bool open = ONC_CUDA(cuStreamIsCapturing, CU_STREAM_LEGACY, &unused) ==
                CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (open) {
        gpu->has_captured = true;
    }
    return open;
}

CUresult order_query_blocking_streams(onc_gpu_t *gpu)
{
    return order_sees_capture(gpu) ? CUDA_ERROR_NOT_READY
                                   : ONC_CUDA(cuStreamQuery, CU_STREAM_LEGACY);
}

/* A green context has a default stream of its own, which no other stream follows by itself. */
static CUcontext awaited_green_context(const onc_gpu_t *gpu)
{
    return onc_cuda_settings.wait_for == ONC_WAIT_FOR_LEGACY ? onc_gpu_green_context(gpu) : NULL;
}

static CUresult follow(const onc_event_t *event, CUstream stream)
{
    return event->handle != NULL ? ONC_CUDA(cuStreamWaitEvent, stream, event->handle, 0)
                                 : CUDA_SUCCESS;
}

static CUresult follow_green_context(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream)
{
    CUcontext green = awaited_green_context(gpu);
    if (green == NULL) {
        return CUDA_SUCCESS;
    }
    ONC_IN_CONTEXT(gpu);
    ONC_TRY(event_record_green(event, gpu, green));
    return follow(event, gpu->streams[stream]);
}

static CUresult mark(onc_event_t *event, onc_gpu_t *gpu)
{
    if (onc_cuda_settings.wait_for == ONC_WAIT_FOR_NONE) {
        return CUDA_SUCCESS;
    }
    if (onc_cuda_settings.wait_for == ONC_WAIT_FOR_CONTEXT) {
        return event_record_context(event, gpu);
    }
    ONC_TRY(follow_green_context(event, gpu, ONC_STREAM_MARKS));
    return onc_event_record(event, gpu, gpu->streams[ONC_STREAM_MARKS]);
}

/* CUDA_ERROR_NOT_READY if there may be something to wait for. */
static CUresult query(onc_gpu_t *gpu)
{
    CUresult result = order_query_blocking_streams(gpu);
    CUcontext green = result == CUDA_SUCCESS ? awaited_green_context(gpu) : NULL;
    if (green != NULL && (result = ONC_CUDA(cuCtxPushCurrent, green)) == CUDA_SUCCESS) {
        result = ONC_CUDA(cuStreamQuery, CU_STREAM_LEGACY);
        ONC_CUDA(cuCtxPopCurrent, &green);
    }
    return result;
}

/* A query is cheaper than an event. But a capture could begin just before it, and so a program that
 * has been seen to capture always gets the event. */
CUresult onc_order_mark(onc_event_t *event, onc_gpu_t *gpu)
{
    ONC_IN_CONTEXT(gpu);
    bool may_query = onc_cuda_settings.wait_for == ONC_WAIT_FOR_LEGACY && !gpu->has_captured;
    CUresult result = may_query ? query(gpu) : CUDA_ERROR_NOT_READY;
    return result == CUDA_ERROR_NOT_READY ? mark(event, gpu) : result;
}

/* Recording an event that exists spoils no capture, so the usual case needs no more than that. */
CUresult onc_order_record(onc_event_t *event, onc_gpu_t *gpu)
{
    CUcontext current = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    if (current == gpu->context && event->handle != NULL &&
        onc_cuda_settings.wait_for == ONC_WAIT_FOR_LEGACY) {
        return ONC_CUDA(cuEventRecord, event->handle, gpu->streams[ONC_STREAM_MARKS]);
    }
    ONC_IN_CONTEXT(gpu);
    return mark(event, gpu);
}

CUresult onc_order_stream(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream)
{
    if (onc_stream_is_ordered(stream) && onc_cuda_settings.wait_for != ONC_WAIT_FOR_CONTEXT) {
        return follow_green_context(event, gpu, stream);
    }
    ONC_IN_CONTEXT(gpu);
    ONC_TRY(mark(event, gpu));
    return follow(event, gpu->streams[stream]);
}

CUresult onc_stream_follow(onc_gpu_t *gpu, onc_stream_t stream, onc_stream_t earlier)
{
    onc_event_t event = {0};
    CUresult result = onc_event_record(&event, gpu, gpu->streams[earlier]);
    result = result == CUDA_SUCCESS ? follow(&event, gpu->streams[stream]) : result;
    onc_event_clear(&event);
    return result;
}

CUresult onc_order_thread(onc_gpu_t *gpu)
{
    onc_event_t event = {0};
    ONC_IN_CONTEXT(gpu);
    CUresult result = onc_order_mark(&event, gpu);
    if (result == CUDA_SUCCESS && event.handle != NULL) {
        result = ONC_CUDA(cuEventSynchronize, event.handle);
    }
    onc_event_clear(&event);
    return result;
}
