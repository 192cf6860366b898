/* A point in a stream that can be polled, so that waiting for it keeps MPI progressing. */
#ifndef ONC_CORE_MARKER_H
#define ONC_CORE_MARKER_H

#include "common/gpu.h"

/* Starts out zeroed, which counts as reached. */
typedef struct {
    onc_gpu_t *gpu;
    CUevent event;
    /* In place of an event. */
    const _Atomic uint64_t *flag;
    onc_stream_t stream;
    unsigned polls;
} marker_t;

/* Marks the end of what is now in the stream. */
CUresult marker_set(marker_t *marker, onc_gpu_t *gpu, CUstream stream);

/* Clears a word of pinned memory. The point is where work that is queued next sets it again. */
void marker_watch_flag(marker_t *marker, onc_gpu_t *gpu, onc_stream_t stream,
                       _Atomic uint64_t *flag);

/* CUDA_ERROR_NOT_READY until the stream gets there. Any other result clears the marker. */
CUresult marker_poll(marker_t *marker);

void marker_clear(marker_t *marker);

/* CUDA_ERROR_NOT_READY while it has work. */
CUresult stream_state(onc_gpu_t *gpu, onc_stream_t stream);

/* The error that a kernel, ours or the application's, has left in the context, if any. */
CUresult context_fault(onc_gpu_t *gpu);

#endif
