#include "runtime/cuda/context_wait.h"

#include "runtime/util/clock.h"

CUresult context_wait_create(context_wait_t *wait)
{
    return ONC_CUDA(cuEventCreate, &wait->event, CU_EVENT_DISABLE_TIMING);
}

void context_wait_destroy(context_wait_t *wait, bool context_alive)
{
    if (wait->job != NULL) {
        onc_job_allow(wait->job, 0);
    }
    if (context_alive && wait->event != NULL) {
        ONC_CUDA(cuEventDestroy, wait->event);
    }
}

static void synchronize(void *unused)
{
    (void)unused;
    ONC_CUDA(cuCtxSynchronize);
}

bool context_wait_record(context_wait_t *wait, const onc_gpu_t *gpu)
{
    if (!context_wait_blocks()) {
        CUresult result = ONC_CUDA(cuCtxRecordEvent, gpu->context, wait->event);
        return result != CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    return context_wait_is_over(wait) &&
           (wait->job = onc_job_start(synchronize, NULL, gpu->context)) != NULL;
}

bool context_wait_is_over(context_wait_t *wait)
{
    if (!context_wait_blocks()) {
        return ONC_CUDA(cuEventQuery, wait->event) != CUDA_ERROR_NOT_READY;
    }
    if (wait->job != NULL && onc_job_is_finished(wait->job)) {
        onc_job_finish(wait->job);
        wait->job = NULL;
    }
    return wait->job == NULL;
}

uint64_t context_wait_least_patience(void)
{
    return context_wait_blocks() ? MILLISECOND : 50 * MICROSECOND;
}
