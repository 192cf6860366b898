#include "collectives/core/marker.h"

enum {
    MOST_SPARE_EVENTS = 16,
    POLLS_PER_QUESTION = 1024
};

typedef struct {
    CUevent events[MOST_SPARE_EVENTS];
    int count;
} spare_t;

static void destroy_spare(void *part, bool context_alive)
{
    spare_t *spare = part;
    while (context_alive && spare->count > 0) {
        onc_cuda.cuEventDestroy(spare->events[--spare->count]);
    }
}

static CUresult take_event(onc_gpu_t *gpu, CUevent *event)
{
    static const onc_part_class_t class = {sizeof(spare_t), NULL, destroy_spare};
    spare_t *spare = NULL;
    CUresult result = onc_gpu_part(gpu, ONC_PART_EVENTS, &class, (void **)&spare);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    pthread_mutex_lock(&gpu->lock);
    *event = spare->count > 0 ? spare->events[--spare->count] : NULL;
    pthread_mutex_unlock(&gpu->lock);
    return *event != NULL ? CUDA_SUCCESS : onc_cuda.cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
}

CUresult marker_set(marker_t *marker, onc_gpu_t *gpu, CUstream stream)
{
    marker_clear(marker);
    marker->gpu = gpu;
    bool switched = onc_gpu_enter(gpu);
    CUresult result = take_event(gpu, &marker->event);
    result = result == CUDA_SUCCESS ? onc_cuda.cuEventRecord(marker->event, stream) : result;
    onc_gpu_leave(switched);
    return result;
}

CUresult stream_state(onc_gpu_t *gpu, onc_stream_t stream)
{
    if (gpu == NULL || !onc_gpu_alive(gpu)) {
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    }
    bool switched = onc_gpu_enter(gpu);
    CUresult result = onc_cuda.cuStreamQuery(gpu->streams[stream]);
    onc_gpu_leave(switched);
    return result;
}

CUresult context_fault(onc_gpu_t *gpu)
{
    CUresult state = stream_state(gpu, ONC_STREAM_KERNELS);
    return state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state;
}

void marker_watch_flag(marker_t *marker, onc_gpu_t *gpu, onc_stream_t stream,
                       _Atomic uint64_t *flag)
{
    marker_clear(marker);
    *flag = 0;
    *marker = (marker_t){.gpu = gpu, .flag = flag, .stream = stream};
}

/* Work that fails never sets the flag, so the stream is asked now and then. */
static CUresult poll_flag(marker_t *marker)
{
    CUresult result = CUDA_SUCCESS;
    if (atomic_load_explicit(marker->flag, memory_order_acquire) == 0) {
        result = ++marker->polls % POLLS_PER_QUESTION == 0
                     ? stream_state(marker->gpu, marker->stream)
                     : CUDA_ERROR_NOT_READY;
    }
    if (result != CUDA_ERROR_NOT_READY) {
        marker_clear(marker);
    }
    return result;
}

CUresult marker_poll(marker_t *marker)
{
    if (marker->flag != NULL) {
        return poll_flag(marker);
    }
    if (marker->event == NULL) {
        return CUDA_SUCCESS;
    }
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (onc_gpu_alive(marker->gpu)) {
        bool switched = onc_gpu_enter(marker->gpu);
        result = onc_cuda.cuEventQuery(marker->event);
        onc_gpu_leave(switched);
    }
    if (result != CUDA_ERROR_NOT_READY) {
        marker_clear(marker);
    }
    return result;
}

void marker_clear(marker_t *marker)
{
    marker->flag = NULL;
    if (marker->event == NULL) {
        return;
    }
    onc_gpu_t *gpu = marker->gpu;
    spare_t *spare = gpu->parts[ONC_PART_EVENTS];
    pthread_mutex_lock(&gpu->lock);
    bool kept = spare->count < MOST_SPARE_EVENTS;
    if (kept) {
        spare->events[spare->count++] = marker->event;
    }
    pthread_mutex_unlock(&gpu->lock);
    if (!kept && onc_gpu_alive(gpu)) {
        bool switched = onc_gpu_enter(gpu);
        onc_cuda.cuEventDestroy(marker->event);
        onc_gpu_leave(switched);
    }
    marker->event = NULL;
}
