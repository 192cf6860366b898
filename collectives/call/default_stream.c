#include "collectives/call/default_stream.h"

#include "runtime/cuda/order.h"

void default_stream_defer(default_stream_t *wait, onc_gpu_t *input, onc_gpu_t *output,
                          onc_gpu_t *caller)
{
    wait->state = DEFAULT_STREAM_DEFERRED;
    wait->gpus[0] = input;
    wait->gpus[1] = output != input ? output : NULL;
    wait->gpus[2] = caller;
}

CUresult default_stream_wait_on_host(default_stream_t *wait)
{
    wait->state = DEFAULT_STREAM_ON_HOST;
    for (int i = 0; i < DEFAULT_STREAM_GPUS; i++) {
        ONC_TRY(wait->gpus[i] != NULL ? onc_order_mark(&wait->events[i], wait->gpus[i])
                                      : CUDA_SUCCESS);
    }
    return CUDA_SUCCESS;
}

CUresult default_stream_wait_on_gpu(default_stream_t *wait, onc_gpu_t *gpu, onc_stream_t stream)
{
    wait->state = DEFAULT_STREAM_ON_GPU;
    return onc_order_stream(&wait->events[0], gpu, stream);
}

onc_stream_t default_stream_choose(default_stream_t *wait, onc_stream_t plain, onc_stream_t ordered)
{
    if (wait->state == DEFAULT_STREAM_CLEAR || wait->state == DEFAULT_STREAM_ON_GPU) {
        return plain;
    }
    wait->state = DEFAULT_STREAM_ON_GPU;
    return ordered;
}

CUresult default_stream_poll(default_stream_t *wait)
{
    if (wait->state == DEFAULT_STREAM_DEFERRED) {
        ONC_TRY(default_stream_wait_on_host(wait));
    }
    for (int i = 0; i < DEFAULT_STREAM_GPUS; i++) {
        ONC_TRY(onc_event_poll(&wait->events[i]));
    }
    wait->state = DEFAULT_STREAM_CLEAR;
    return CUDA_SUCCESS;
}

void default_stream_close(default_stream_t *wait)
{
    for (int i = 0; wait->state != DEFAULT_STREAM_CLEAR && i < DEFAULT_STREAM_GPUS; i++) {
        onc_event_clear(&wait->events[i]);
    }
}
