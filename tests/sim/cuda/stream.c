/* Streams, events and host functions. */
#include "tests/sim/cuda/queue.h"

#include <stdlib.h>
#include <string.h>

CUresult sim_stream(CUstream handle, CUcontext context, stream_t *stream)
{
    if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        *stream = (stream_t){context, handle ? handle : CU_STREAM_LEGACY, true};
    } else {
        const object_t *object = sim_object(handle, OBJECT_STREAM);
        *stream = (stream_t){object->context, handle, !(object->flags & CU_STREAM_NON_BLOCKING)};
    }
    return sim_context_state(stream->context);
}

static CUresult destroy(const void *handle, object_kind_t kind)
{
    REQUIRE(handle, CUDA_ERROR_INVALID_HANDLE);
    sim_object_destroy(sim_object(handle, kind));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE((flags & ~CU_STREAM_NON_BLOCKING) == 0);
    *stream = sim_object_create(OBJECT_STREAM, flags);
    return CUDA_SUCCESS;
}

/* Its queued work still runs. */
CUresult cuStreamDestroy(CUstream stream)
{
    ENTER(NEEDS_INIT);
    return destroy(stream, OBJECT_STREAM);
}

static CUresult at_end_of(CUstream handle, CUresult (*look)(work_t place))
{
    work_t place = {0};
    TRY(sim_stream(handle, sim_current(), &place.stream));
    /* A stream with no work of its own is idle, however busy the legacy stream is. */
    place.stream.blocking = place.stream.handle == CU_STREAM_LEGACY;
    return look(place);
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER(NEEDS_INIT);
    return at_end_of(stream, sim_query);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(NEEDS_INIT);
    return at_end_of(stream, sim_wait);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
    ENTER(NEEDS_INIT);
    const CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

static CUresult find_event(CUevent handle, object_t **event)
{
    REQUIRE(handle, CUDA_ERROR_INVALID_HANDLE);
    *event = sim_object(handle, OBJECT_EVENT);
    return (*event)->context->sticky;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    REQUIRE_VALUE(!(flags & CU_EVENT_INTERPROCESS) || (flags & CU_EVENT_DISABLE_TIMING));
    *event = sim_object_create(OBJECT_EVENT, flags);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER(NEEDS_INIT);
    return destroy(event, OBJECT_EVENT);
}

CUresult cuEventRecord(CUevent handle, CUstream stream)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    work_t work = {0};
    TRY(sim_stream(stream, sim_current(), &work.stream));
    REQUIRE(work.stream.context == event->context, CUDA_ERROR_INVALID_HANDLE);
    event->ticket = sim_enqueue(work);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    return sim_query((work_t){.stream.context = event->context, .after = event->ticket});
}

CUresult cuEventSynchronize(CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    return sim_wait((work_t){.stream.context = event->context, .after = event->ticket});
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(flags == 0);
    object_t *event;
    TRY(find_event(handle, &event));
    work_t work = {.after = event->ticket};
    TRY(sim_stream(stream, sim_current(), &work.stream));
    sim_enqueue(work);
    return CUDA_SUCCESS;
}

/* Open MPI's rcache/gpusm makes these handles but never opens one. */
CUresult cuIpcGetEventHandle(CUipcEventHandle *exported, CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    REQUIRE(event->flags & CU_EVENT_INTERPROCESS, CUDA_ERROR_INVALID_HANDLE);
    memset(exported, 0, sizeof *exported);
    return CUDA_SUCCESS;
}

typedef struct {
    CUhostFn function;
    void *argument;
} host_call_t;

static CUresult call_host(CUcontext context, void *data)
{
    (void)context;
    const host_call_t *call = data;
    call->function(call->argument);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument)
{
    ENTER(NEEDS_CONTEXT);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    host_call_t *call = onc_sim_calloc(sizeof *call);
    *call = (host_call_t){function, argument};
    sim_enqueue((work_t){.stream = stream, .task = {call_host, free, call}});
    return CUDA_SUCCESS;
}
