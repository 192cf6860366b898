/* A point in a stream that can be polled, so that waiting for it keeps MPI progressing. */
#ifndef ONC_CORE_MARKER_H
#define ONC_CORE_MARKER_H

#include "common/gpu.h"

/* Starts out zeroed, which counts as reached. */
typedef struct {
    onc_gpu_t *gpu;
    CUevent event;
} marker_t;

/* Marks the end of what is now in the stream. */
CUresult marker_set(marker_t *marker, onc_gpu_t *gpu, CUstream stream);

/* CUDA_ERROR_NOT_READY until the stream gets there. Any other result clears the marker. */
CUresult marker_poll(marker_t *marker);

void marker_clear(marker_t *marker);

#endif
