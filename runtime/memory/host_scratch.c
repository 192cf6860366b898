#include "runtime/memory/host_scratch.h"

#include "runtime/kernels/arguments.h"
#include "runtime/observe/usage.h"
#include "runtime/util/limits.h"

#include <stdlib.h>

/* A GPU's part. It also lists those that could not be pinned, so that each is tried only once. */
typedef struct {
    pinned_t *areas;
} host_scratch_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_HOST_SCRATCH);
static scratch_chunk_t own = {.pointer.size = HOST_SCRATCH_BYTES}; /* its addresses are offsets */

static void unpin_all(void *part, bool context_alive)
{
    for (pinned_t *area = ((host_scratch_t *)part)->areas, *next = NULL; area != NULL;
         area = next) {
        next = area->next;
        pinned_unpin(area, context_alive);
        free(area);
    }
}

static pinned_t *add_area(onc_gpu_t *gpu, host_scratch_t *scratch, const peer_t *peer)
{
    pinned_t *area = malloc(sizeof *area);
    if (area == NULL) {
        return NULL;
    }
    *area = (pinned_t){scratch->areas, gpu, onc_host_scratch_of(peer), HOST_SCRATCH_BYTES,
                       .capacity = HOST_SCRATCH_BYTES};
    scratch->areas = area;
    ONC_IN_CONTEXT(gpu);
    if ((peer != onc_segment_own() || onc_segment_reserve(area->memory, area->capacity)) &&
        onc_host_map(area->memory, area->capacity, &area->device_address) == CUDA_SUCCESS) {
        onc_usage.pinned_bytes += area->capacity;
    }
    return area;
}

pinned_t *onc_host_scratch_pinned(onc_gpu_t *gpu, const peer_t *peer)
{
    static const onc_part_class_t class = {sizeof(host_scratch_t), NULL, unpin_all};
    host_scratch_t *scratch = NULL;
    if (onc_gpu_part(gpu, ONC_PART_HOST_SCRATCH, &class, (void **)&scratch) != CUDA_SUCCESS) {
        return NULL;
    }
    ONC_LOCKED(&gpu->lock);
    pinned_t *area = scratch->areas;
    while (area != NULL && area->memory != onc_host_scratch_of(peer)) {
        area = area->next;
    }
    area = area != NULL ? area : add_area(gpu, scratch, peer);
    return area != NULL && area->device_address != 0 ? area : NULL;
}

pinned_t *onc_host_scratch_take(onc_gpu_t *gpu, size_t bytes, scratch_chunk_t **chunk,
                                uint64_t *offset)
{
    bool may_serve = bytes <= HOST_SCRATCH_BYTES && HOST_SCRATCH_BYTES <= onc_limits.pinned_bytes;
    pinned_t *pinned = may_serve ? onc_host_scratch_pinned(gpu, onc_segment_own()) : NULL;
    ONC_LOCKED(&lock);
    if (pinned == NULL || !scratch_chunk_has_room(&own, bytes)) {
        return NULL;
    }
    *chunk = &own;
    *offset = scratch_chunk_take(&own, roundup(bytes, VECTOR_BYTES));
    return pinned;
}
