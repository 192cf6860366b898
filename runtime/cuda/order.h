/* Puts our work after the application's earlier work, as far as the wait_for setting asks. */
#ifndef ONC_RUNTIME_CUDA_ORDER_H
#define ONC_RUNTIME_CUDA_ORDER_H

#include "runtime/cuda/event.h"

/* Marks the end of that work. If none is pending, the event may be left as it is. */
ONC_EXPORT CUresult onc_order_mark(onc_event_t *event, onc_gpu_t *gpu);

/* The same without a query, which is ten times as quick. It reuses an event of that GPU's. */
ONC_EXPORT CUresult onc_order_record(onc_event_t *event, onc_gpu_t *gpu);

/* What is queued on the stream from now on runs after that work. It may use the event. */
ONC_EXPORT CUresult onc_order_stream(onc_event_t *event, onc_gpu_t *gpu, onc_stream_t stream);

/* Blocks the calling thread, and MPI's progress with it, until that work has finished. */
ONC_EXPORT CUresult onc_order_thread(onc_gpu_t *gpu);

/* Whether a capture is open on a blocking stream. The GPU's context is current for these two. */
bool order_sees_capture(onc_gpu_t *gpu);

/* CUDA_ERROR_NOT_READY if any blocking stream has work or is being captured. */
CUresult order_query_blocking_streams(onc_gpu_t *gpu);

/* Has one stream of ours wait for what another holds now. The GPU's context is current. */
ONC_EXPORT CUresult onc_stream_follow(onc_gpu_t *gpu, onc_stream_t stream, onc_stream_t earlier);

#endif
