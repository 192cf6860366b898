/* Which buffers peers should map, where a copy through scratch would do too. */
#include "runtime/ipc/exports.h"

#include "runtime/ipc/handles.h"

enum {
    USES_BEFORE_MAPPING = 3,
    USE_BITS = 2,
    COUNTED_ALLOCATIONS = 1021
};

/* Each word has a buffer id, and below it that buffer's uses. A count that is lost does no harm. */
static _Atomic uint64_t counts[COUNTED_ALLOCATIONS];

bool onc_export_recurs(const onc_pointer_t *pointer)
{
    _Atomic uint64_t *word = &counts[pointer->buffer_id % COUNTED_ALLOCATIONS];
    uint64_t unused = pointer->buffer_id << USE_BITS;
    uint64_t count = atomic_load_explicit(word, memory_order_relaxed);
    if (count != unused + USES_BEFORE_MAPPING) {
        count = (count >> USE_BITS == pointer->buffer_id ? count : unused) + 1;
        atomic_store_explicit(word, count, memory_order_relaxed);
    }
    return count == unused + USES_BEFORE_MAPPING;
}

bool onc_export_has_handle(const onc_pointer_t *pointer, bounds_t bounds)
{
    onc_pointer_t covered = *pointer;
    return pointer->context == NULL && !pointer->managed &&
           handle_covers(&covered, bounds.low, bounds.high);
}

bool onc_export_by_handle(onc_gpu_t *gpu, onc_pointer_t *pointer, bounds_t bounds, bool lasting)
{
    const peer_t *own = onc_segment_own();
    onc_pointer_t exported = *pointer;
    int index = -1;
    if (pointer->context != NULL || pointer->managed || own == NULL ||
        own->segment->cannot_share_files || !handle_covers(&exported, bounds.low, bounds.high) ||
        !(lasting || onc_export_recurs(pointer)) ||
        onc_export_acquire(gpu, &exported, &index) != CUDA_SUCCESS) {
        return false;
    }
    onc_export_release(index);
    *pointer = exported;
    pointer->exportable = true;
    return true;
}
