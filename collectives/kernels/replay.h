/* A launch that keeps recurring is made into a CUDA graph, which starts a third sooner. */
#ifndef ONC_KERNELS_REPLAY_H
#define ONC_KERNELS_REPLAY_H

#include "collectives/kernels/arguments.h"
#include "common/gpu.h"

enum {
    MOST_REPLAYS = 64 /* for each GPU */
};

typedef struct {
    unsigned columns, rows, threads;
} grid_t;

typedef struct {
    CUfunction kernel;
    grid_t grid;
    const batch_t *batch;
    unsigned addresses; /* in use; so is a task for each row of the grid */
} launch_t;

/*
 * Launches by a graph if the very same launch has lately come `after` times before. If not, or if
 * the graph cannot be made, it returns false and has queued nothing.
 */
bool replay(onc_gpu_t *gpu, onc_stream_t stream, const launch_t *launch, unsigned after,
            CUresult *result);

#endif
