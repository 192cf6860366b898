/* A point in a stream that can be polled, so that waiting for it keeps MPI progressing. */
#ifndef ONC_RUNTIME_CUDA_EVENT_H
#define ONC_RUNTIME_CUDA_EVENT_H

#include "runtime/cuda/gpu.h"

/* Starts out zeroed, which counts as reached. */
typedef struct {
    onc_gpu_t *gpu;
    CUevent handle;
    /* An event may watch a flag that a kernel sets, and then has no CUDA handle. */
    const _Atomic uint64_t *flag;
    onc_stream_t stream;
    unsigned polls;
} onc_event_t;

/* Marks the end of what is now in the stream. With no memory for an event, it waits for that. */
ONC_EXPORT CUresult onc_event_record(onc_event_t *event, onc_gpu_t *gpu, CUstream stream);

/* The same for the default stream of one of the GPU's green contexts. The GPU's own is current. */
CUresult event_record_green(onc_event_t *event, onc_gpu_t *gpu, CUcontext green);

/* The same for all of the context, which is current. A driver before CUDA 12.5 waits instead. */
CUresult event_record_context(onc_event_t *event, onc_gpu_t *gpu);

/* Clears a word of pinned memory. The event is reached when work queued later sets the word. */
void onc_event_watch_flag(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream,
                          _Atomic uint64_t *flag);

/* CUDA_ERROR_NOT_READY until the stream gets there. Any other result clears the event. */
ONC_EXPORT CUresult onc_event_poll(onc_event_t *event);

ONC_EXPORT void onc_event_clear(onc_event_t *event);

/* CUDA_ERROR_NOT_READY while the stream has work. */
ONC_EXPORT CUresult onc_stream_state(onc_gpu_t *gpu, onc_stream_t stream);

/* The error that a kernel, ours or the application's, has left in the context, if any. */
ONC_EXPORT CUresult onc_context_fault(onc_gpu_t *gpu);

#endif
