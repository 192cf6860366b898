/* Captures of a single stream, and what spoils them. */
#include "tests/sim/cuda/capture.h"

#include "tests/sim/cuda/recording.h"

#include <stdlib.h>

typedef struct capture {
    struct capture *next;
    stream_t stream;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool spoilt;
    recording_t *recording;
} capture_t;

static capture_t *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static bool forbids_unsafe_calls(const capture_t *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
        return false;
    }
    if (pthread_equal(capture->thread, pthread_self())) {
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static bool joins_legacy_stream(const capture_t *capture, CUcontext context)
{
    return capture->stream.context == context && capture->stream.blocking;
}

bool sim_capture_forbids_unsafe_calls(void)
{
    const capture_t *capture = captures;
    while (capture && !forbids_unsafe_calls(capture)) {
        capture = capture->next;
    }
    return capture != NULL;
}

CUresult sim_capture_spoil_by_unsafe_call(void)
{
    for (capture_t *capture = captures; capture; capture = capture->next) {
        capture->spoilt |= forbids_unsafe_calls(capture);
    }
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult sim_capture_check_stream(const stream_t *stream)
{
    CUresult result = CUDA_SUCCESS;
    for (capture_t *capture = captures; capture; capture = capture->next) {
        if (stream->handle == CU_STREAM_LEGACY && joins_legacy_stream(capture, stream->context)) {
            capture->spoilt = true;
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

CUresult sim_capture_check_context(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    for (capture_t *capture = captures; capture; capture = capture->next) {
        if (capture->stream.context == context) {
            capture->spoilt = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

static capture_t **find_capture(CUstream handle)
{
    capture_t **link = &captures;
    while (*link && (*link)->stream.handle != handle) {
        link = &(*link)->next;
    }
    return link;
}

bool sim_capture_takes(const work_t *work)
{
    const capture_t *capture = *find_capture(work->stream.handle);
    if (capture) {
        sim_recording_add(capture->recording, work);
    }
    return capture != NULL;
}

CUresult sim_capture_check_wait(CUstream handle)
{
    capture_t *capture = *find_capture(handle);
    if (capture) {
        capture->spoilt = true;
    }
    return capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(handle && handle != CU_STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    stream_t stream;
    TRY(sim_stream(handle, sim_current(), &stream));
    capture_t *capture = onc_sim_calloc(sizeof *capture);
    *capture = (capture_t){captures, stream, mode, pthread_self(), false, sim_recording_new()};
    captures = capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    ENTER(NEEDS_CONTEXT);
    capture_t **link = find_capture(handle), *capture = *link;
    REQUIRE(capture, CUDA_ERROR_ILLEGAL_STATE);
    *link = capture->next;
    *graph = capture->spoilt ? NULL : sim_object_create(OBJECT_GRAPH, 0);
    if (*graph) {
        sim_object(*graph, OBJECT_GRAPH)->recording = capture->recording;
    } else {
        sim_recording_release(capture->recording);
    }
    free(capture);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    ENTER(NEEDS_CONTEXT);
    for (const capture_t *capture = captures; capture; capture = capture->next) {
        REQUIRE((handle && handle != CU_STREAM_LEGACY) ||
                    !joins_legacy_stream(capture, sim_current()),
                CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    const capture_t *own = *find_capture(handle);
    *status = !own          ? CU_STREAM_CAPTURE_STATUS_NONE
              : own->spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                            : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}
