#include "collectives/core/marker.h"

CUresult marker_set(marker_t *marker, onc_gpu_t *gpu, CUstream stream)
{
    bool switched = onc_gpu_enter(gpu);
    CUresult result = onc_cuda.cuStreamQuery(stream);
    if (result == CUDA_ERROR_NOT_READY) {
        marker_clear(marker);
        marker->gpu = gpu;
        result = onc_cuda.cuEventCreate(&marker->event, CU_EVENT_DISABLE_TIMING);
        result = result == CUDA_SUCCESS ? onc_cuda.cuEventRecord(marker->event, stream) : result;
    }
    onc_gpu_leave(switched);
    return result;
}

CUresult marker_poll(marker_t *marker)
{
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
    if (marker->event != NULL && onc_gpu_alive(marker->gpu)) {
        bool switched = onc_gpu_enter(marker->gpu);
        onc_cuda.cuEventDestroy(marker->event);
        onc_gpu_leave(switched);
    }
    marker->event = NULL;
}
