/* Queues work for the copy engines, which need no kernel: one copy for each stretch of memory. */
#ifndef ONC_RUNTIME_TRANSFER_COPIER_H
#define ONC_RUNTIME_TRANSFER_COPIER_H

#include "runtime/cuda/region.h"
#include "runtime/transfer/end.h"

/* Give only the first three. The stream's context is current until copier_finish. */
typedef struct {
    CUstream stream;
    bool avoids_compute_engine; /* at the price of a slower small upload */
    bool may_use_cpu; /* for managed memory; the application's earlier work must have finished */
    bool has_queued;
    /* The copy that the next stretch may still lengthen. */
    const pinned_t *pinned;
    direction_t direction;
    CUdeviceptr device, host;
    size_t bytes;
    /* Of the block that is being walked. */
    size_t skipped, left;
    bool mixed;
    onc_region_t region;
    CUresult result;
} copier_t;

/*
 * Between bytes [first, first + bytes) of an end, and that offset of the pinned block. What a mixed
 * end has in host memory is copied at once, so the application's earlier work must have finished.
 */
void copier_add(copier_t *copier, const onc_end_t *end, size_t first, size_t bytes,
                pinned_t *pinned, size_t offset, direction_t direction);

/* Equal pieces at equal distances, the same on the device and on the host. */
typedef struct {
    size_t width, pitch, height;
} column_t;

void copier_add_column(copier_t *copier, uint64_t device, pinned_t *pinned, size_t offset,
                       column_t column, direction_t direction);

void copier_add_within_gpu(copier_t *copier, uint64_t to, uint64_t from, size_t bytes);

/* After an error, earlier copies may still be in the stream. */
CUresult copier_finish(copier_t *copier);

#endif
