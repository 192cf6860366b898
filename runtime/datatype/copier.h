/*
 * Queues copies between blocks, of any type and in any memory, and their packed form on
 * the host.
 */
#ifndef ONC_RUNTIME_DATATYPE_COPIER_H
#define ONC_RUNTIME_DATATYPE_COPIER_H

#include "runtime/cuda/region.h"
#include "runtime/datatype/packing.h"
#include "runtime/memory/pinned.h"

typedef struct {
    CUdeviceptr device, host;
    size_t bytes;
} onc_stretch_t;

typedef struct {
    const pinned_t *packed;
    direction_t direction;
    onc_stream_t stream;
    onc_stretch_t pending; /* its end on the host is where the next data goes */
    size_t left;           /* of the present block */
    bool mixed;            /* the present block is not all on this GPU */
    onc_region_t region;
    CUresult result;
} onc_copier_t;

/* The context of the pinned block's GPU is current until the copier is closed. */
ONC_EXPORT void onc_copier_open(onc_copier_t *copier, pinned_t *packed, direction_t direction,
                                onc_stream_t stream);

/*
 * Adds the first `bytes` of the block. What a mixed one has in host memory is copied at once, so
 * the application's earlier work must have finished.
 */
ONC_EXPORT void onc_copier_add(onc_copier_t *copier, block_t block, size_t bytes,
                               bool may_be_mixed);

/* Leaves out that much of the packed form. */
ONC_EXPORT void onc_copier_skip(onc_copier_t *copier, size_t bytes);

/* After an error, earlier copies may still be in the stream. */
ONC_EXPORT CUresult onc_copier_close(onc_copier_t *copier);

#endif
