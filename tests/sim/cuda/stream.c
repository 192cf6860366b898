/* Streams, events and host functions. */
#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

#include <stdlib.h>
#include <string.h>

enum {
    STREAM_BYTES = 6 << 20 /* that must be free. An H100 refuses streams with less. */
};

CUresult sim_stream(CUstream handle, CUcontext context, stream_t *stream)
{
    CUcontext green = context == sim_current() ? sim_current_green() : NULL;
    if (green && (!handle || handle == CU_STREAM_LEGACY)) {
        REQUIRE(green->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
        *stream = (stream_t){context, (CUstream)green, false};
    } else if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        *stream = (stream_t){context, handle ? handle : CU_STREAM_LEGACY, true};
    } else {
        const object_t *object = sim_object(handle, OBJECT_STREAM);
        *stream = (stream_t){object->context, handle, !(object->flags & CU_STREAM_NON_BLOCKING)};
    }
    TRY(sim_context_state(stream->context));
    return sim_capture_check_stream(stream);
}

static CUresult destroy(const void *handle, object_kind_t kind)
{
    REQUIRE(handle, CUDA_ERROR_INVALID_HANDLE);
    sim_object_destroy(sim_object(handle, kind));
    return CUDA_SUCCESS;
}

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    REQUIRE_VALUE((flags & ~CU_STREAM_NON_BLOCKING) == 0);
    REQUIRE(sim_storage_fits(sim_current()->device, STREAM_BYTES), CUDA_ERROR_OUT_OF_MEMORY);
    *stream =
        sim_object_create(OBJECT_STREAM, sim_current_green() ? CU_STREAM_NON_BLOCKING : flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    return create_stream(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority;
    ENTER_ALLOCATING(NEEDS_CONTEXT);
    return create_stream(stream, flags);
}

/* Its queued work still runs. */
CUresult cuStreamDestroy(CUstream stream)
{
    ENTER(NEEDS_INIT);
    return destroy(stream, OBJECT_STREAM);
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    ENTER(NEEDS_INIT);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    const bool is_default = !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    CUcontext green = is_default ? sim_current_green() : sim_object(handle, OBJECT_STREAM)->green;
    *context = green ? green : stream.context;
    return CUDA_SUCCESS;
}

static CUresult at_end_of(CUstream handle, CUresult (*look)(work_t place))
{
    work_t place = {0};
    TRY(sim_stream(handle, sim_current(), &place.stream));
    TRY(sim_capture_check_wait(place.stream.handle));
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
    event->whole_context = false;
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    REQUIRE(context == event->context, CUDA_ERROR_INVALID_HANDLE);
    TRY(sim_capture_check_context(context));
    event->ticket = sim_last_ticket() + 1;
    event->whole_context = true;
    return CUDA_SUCCESS;
}

static work_t after_event(const object_t *event)
{
    return (work_t){.stream.context = event->context,
                    .after = event->ticket,
                    .whole_context = event->whole_context};
}

CUresult cuEventQuery(CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    return sim_query(after_event(event));
}

CUresult cuEventSynchronize(CUevent handle)
{
    ENTER(NEEDS_INIT);
    object_t *event;
    TRY(find_event(handle, &event));
    return sim_wait(after_event(event));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(flags == 0);
    object_t *event;
    TRY(find_event(handle, &event));
    work_t work = after_event(event);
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
