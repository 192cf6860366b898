#include "runtime/cuda/event.h"

enum {
    MOST_SPARE_EVENTS = 16,
    POLLS_PER_QUERY = 1024
};

typedef struct {
    CUevent events[MOST_SPARE_EVENTS];
    int count;
} spare_t;

static void destroy_spare(void *part, bool context_alive)
{
    spare_t *spare = part;
    while (context_alive && spare->count > 0) {
        ONC_CUDA(cuEventDestroy, spare->events[--spare->count]);
    }
}

static CUresult take_event(onc_event_t *event, onc_gpu_t *gpu)
{
    if (event->handle != NULL && event->gpu == gpu) {
        return CUDA_SUCCESS;
    }
    onc_event_clear(event);
    event->gpu = gpu;
    static const onc_part_class_t class = {sizeof(spare_t), NULL, destroy_spare};
    spare_t *spare = NULL;
    ONC_TRY(onc_gpu_part(gpu, ONC_PART_EVENTS, &class, (void **)&spare));
    onc_lock(&gpu->lock);
    event->handle = spare->count > 0 ? spare->events[--spare->count] : NULL;
    onc_unlock(&gpu->lock);
    return event->handle != NULL ? CUDA_SUCCESS
                                 : ONC_CUDA(cuEventCreate, &event->handle, CU_EVENT_DISABLE_TIMING);
}

CUresult onc_event_record(onc_event_t *event, onc_gpu_t *gpu, CUstream stream)
{
    ONC_IN_CONTEXT(gpu);
    CUresult result = take_event(event, gpu);
    if (result == CUDA_SUCCESS) {
        result = ONC_CUDA(cuEventRecord, event->handle, stream);
    } else if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        /* The stream for marks has no work, so waiting for it would wait for nothing. */
        bool marks = stream == gpu->streams[ONC_STREAM_MARKS];
        result = ONC_CUDA(cuStreamSynchronize, marks ? CU_STREAM_LEGACY : stream);
    }
    return result;
}

CUresult event_record_green(onc_event_t *event, onc_gpu_t *gpu, CUcontext green)
{
    bool has_event = take_event(event, gpu) == CUDA_SUCCESS;
    ONC_TRY(ONC_CUDA(cuCtxPushCurrent, green));
    CUresult result = has_event ? ONC_CUDA(cuEventRecord, event->handle, CU_STREAM_LEGACY)
                                : ONC_CUDA(cuStreamSynchronize, CU_STREAM_LEGACY);
    ONC_CUDA(cuCtxPopCurrent, &green);
    return result;
}

CUresult event_record_context(onc_event_t *event, onc_gpu_t *gpu)
{
    bool has_event = onc_cuda.cuCtxRecordEvent != NULL && take_event(event, gpu) == CUDA_SUCCESS;
    return has_event ? ONC_CUDA(cuCtxRecordEvent, gpu->context, event->handle)
                     : ONC_CUDA(cuCtxSynchronize);
}

CUresult onc_stream_state(onc_gpu_t *gpu, onc_stream_t stream)
{
    if (gpu == NULL || !onc_gpu_alive(gpu)) {
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    }
    ONC_IN_CONTEXT(gpu);
    return ONC_CUDA(cuStreamQuery, gpu->streams[stream]);
}

CUresult onc_context_fault(onc_gpu_t *gpu)
{
    CUresult state = onc_stream_state(gpu, ONC_STREAM_KERNELS);
    return state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state;
}

void onc_event_watch_flag(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream,
                          _Atomic uint64_t *flag)
{
    onc_event_clear(event);
    atomic_store_explicit(flag, 0, memory_order_release); /* the launch that follows is a fence */
    *event = (onc_event_t){.gpu = gpu, .flag = flag, .stream = stream};
}

/* Work that fails never sets the flag, so the stream is queried now and then. */
static CUresult poll_flag(onc_event_t *event)
{
    if (atomic_load_explicit(event->flag, memory_order_acquire) != 0) {
        return CUDA_SUCCESS;
    }
    return ++event->polls % POLLS_PER_QUERY == 0 ? onc_stream_state(event->gpu, event->stream)
                                                 : CUDA_ERROR_NOT_READY;
}

CUresult onc_event_poll(onc_event_t *event)
{
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (event->flag != NULL) {
        result = poll_flag(event);
    } else if (event->handle == NULL) {
        return CUDA_SUCCESS;
    } else if (onc_gpu_alive(event->gpu)) {
        ONC_IN_CONTEXT(event->gpu);
        result = ONC_CUDA(cuEventQuery, event->handle);
    }
    if (result != CUDA_ERROR_NOT_READY) {
        onc_event_clear(event);
    }
    return result;
}

void onc_event_clear(onc_event_t *event)
{
    event->flag = NULL;
    if (event->handle == NULL) {
        return;
    }
    onc_gpu_t *gpu = event->gpu;
    spare_t *spare = gpu->parts[ONC_PART_EVENTS];
    onc_lock(&gpu->lock);
    bool kept = spare->count < MOST_SPARE_EVENTS;
    if (kept) {
        spare->events[spare->count++] = event->handle;
    }
    onc_unlock(&gpu->lock);
    if (!kept && onc_gpu_alive(gpu)) {
        ONC_IN_CONTEXT(gpu);
        ONC_CUDA(cuEventDestroy, event->handle);
    }
    event->handle = NULL;
}
