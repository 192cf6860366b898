/* Streams and events. Open MPI creates them once, before it knows which devices will be used,
 * so they hold nothing of CUDA's until a copy ties them to the GPU of its memory. */
#include "compat/transports.h"
#include "component/entries.h"
#include "runtime/cuda/order.h"

#include <stdlib.h>

typedef struct {
    opal_accelerator_stream_t base;
    onc_gpu_t *gpu; /* whose memcpy stream has the latest copy */
} onc_lazy_stream_t;

typedef struct {
    opal_accelerator_event_t base;
    onc_gpu_t *gpu; /* NULL if there is nothing to wait for */
    onc_event_t point;
    bool failed;
} onc_lazy_event_t;

/* Keeps the GPUs allocated, since Open MPI releases some of these after the accelerator ends. */
static void hold_gpu(onc_gpu_t **held, onc_gpu_t *gpu)
{
    bool was_holding = *held != NULL;
    *held = gpu;
    if (gpu != NULL && !was_holding) {
        onc_gpus_retain();
    } else if (gpu == NULL && was_holding) {
        onc_gpus_release();
    }
}

static onc_gpu_t *if_alive(onc_gpu_t *gpu)
{
    return gpu != NULL && onc_gpu_alive(gpu) ? gpu : NULL;
}

static void construct_stream(onc_lazy_stream_t *stream)
{
    stream->base.stream = NULL;
    stream->gpu = NULL;
}

static void destruct_stream(onc_lazy_stream_t *stream)
{
    hold_gpu(&stream->gpu, NULL);
}

static void construct_event(onc_lazy_event_t *event)
{
    event->base.event = NULL;
    event->gpu = NULL;
    event->point = (onc_event_t){0};
    event->failed = false;
}

static void clear_event(onc_lazy_event_t *event)
{
    onc_event_clear(&event->point);
    hold_gpu(&event->gpu, NULL);
}

static OBJ_CLASS_INSTANCE(onc_lazy_stream_t, opal_accelerator_stream_t, construct_stream,
                          destruct_stream);
static OBJ_CLASS_INSTANCE(onc_lazy_event_t, opal_accelerator_event_t, construct_event, clear_event);

int onc_wait_for_application(onc_gpu_t *gpu)
{
    return onc_status_of("Waiting for the application's streams", onc_order_thread(gpu));
}

/* This is the only call that we get while the transports start, so they are patched here. */
int onc_create_stream(ONC_UNUSED int device, opal_accelerator_stream_t **stream)
{
    if (stream == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    if (compat_smcuda_must_stay_off()) {
        *stream = NULL;
        return OPAL_ERR_NOT_AVAILABLE;
    }
    compat_guard_single_copy();
    *stream = (opal_accelerator_stream_t *)OBJ_NEW(onc_lazy_stream_t);
    return *stream != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

int onc_stream_move(opal_accelerator_stream_t *stream, onc_gpu_t *gpu)
{
    onc_gpu_t **held = &((onc_lazy_stream_t *)stream)->gpu;
    int status = OPAL_SUCCESS;
    if (*held != gpu && if_alive(*held) != NULL) {
        ONC_IN_CONTEXT(*held);
        status = ONC_CHECKED(cuStreamSynchronize, (*held)->streams[ONC_STREAM_MEMCPY]);
    }
    hold_gpu(held, gpu);
    return status;
}

int onc_create_event(ONC_UNUSED int device,
                     opal_accelerator_event_t **event COMPAT_MORE_EVENT_PARAMETERS)
{
    if (event == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    *event = (opal_accelerator_event_t *)OBJ_NEW(onc_lazy_event_t);
    return *event != NULL ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

int onc_record_event(ONC_UNUSED int device, opal_accelerator_event_t *base,
                     opal_accelerator_stream_t *stream)
{
    if (base == NULL || stream == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    onc_lazy_event_t *event = (onc_lazy_event_t *)base;
    onc_gpu_t *gpu = if_alive(((onc_lazy_stream_t *)stream)->gpu);
    event->failed = false;
    onc_event_clear(&event->point);
    hold_gpu(&event->gpu, gpu);
    return gpu != NULL
               ? onc_status_of("cuEventRecord", onc_event_record(&event->point, gpu,
                                                                 gpu->streams[ONC_STREAM_MEMCPY]))
               : OPAL_SUCCESS;
}

int onc_query_event(ONC_UNUSED int device, opal_accelerator_event_t *base)
{
    if (base == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    onc_lazy_event_t *event = (onc_lazy_event_t *)base;
    if (event->failed) {
        /* Open MPI's transports ignore the error and would ask for ever. */
        onc_help(onc_accelerator_topics(), "transfer lost", onc_hostname());
        abort();
    }
    if (if_alive(event->gpu) == NULL) {
        return OPAL_SUCCESS;
    }
    /* A host function that makes an MPI call leaves the question to another thread. */
    CUresult result = onc_driver_forbidden() ? CUDA_ERROR_NOT_READY : onc_event_poll(&event->point);
    if (result == CUDA_ERROR_NOT_READY) {
        return OPAL_ERR_RESOURCE_BUSY;
    }
    event->failed = result != CUDA_SUCCESS;
    return onc_status_of("cuEventQuery", result);
}
