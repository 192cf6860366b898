/* A launch that keeps recurring is made into a CUDA graph, which cuts its latency by a third. */
#ifndef ONC_RUNTIME_KERNELS_REPLAY_H
#define ONC_RUNTIME_KERNELS_REPLAY_H

#include "runtime/cuda/gpu.h"
#include "runtime/kernels/arguments.h"

enum {
    GRAPH_AFTER = 16, /* launches with the same arguments, before a graph is made */
    MOST_REPLAYS = 64 /* for each GPU */
};

typedef struct {
    unsigned columns, rows, threads;
} grid_t;

typedef struct {
    CUfunction kernel;
    grid_t grid;
    const void *arguments; /* a batch_t or a rows_t */
    struct {
        unsigned offset, bytes;
    } used[2]; /* the parts of them that the kernel reads, in whole words */
} launch_t;

/*
 * Makes the graphs now, if the context is idle. Otherwise the first launch that recurs
 * does so, at a moment that the application cannot foresee.
 */
ONC_EXPORT void onc_replays_reserve(onc_gpu_t *gpu);

/*
 * Launches by a graph if the very same launch has lately come `after` times before. If not, or if
 * the graph cannot be made, it returns false and has queued nothing.
 */
bool replay(onc_gpu_t *gpu, onc_stream_t stream, const launch_t *launch, unsigned after,
            CUresult *result);

#endif
