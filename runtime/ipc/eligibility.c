/* Which buffers peers should map, where a copy through scratch would do too. */
#include "runtime/ipc/exports.h"

#include "runtime/ipc/handles.h"

enum {
    USES_BEFORE_MAPPING = 3,
    USE_BITS = 5,
    COUNTED_ALLOCATIONS = 65521,
    SMALL_CALL_BYTES = 16 << 10
};

/* Each word has a buffer id, and below it that buffer's uses. A count that is lost does no harm. */
static _Atomic uint64_t counts[COUNTED_ALLOCATIONS];

static uint64_t count_use(const onc_pointer_t *pointer)
{
    _Atomic uint64_t *word = &counts[pointer->buffer_id % COUNTED_ALLOCATIONS];
    uint64_t unused = pointer->buffer_id << USE_BITS;
    uint64_t count = atomic_load_explicit(word, memory_order_relaxed);
    if (count != unused + USES_THAT_REPAY_MAPPING) {
        count = (count >> USE_BITS == pointer->buffer_id ? count : unused) + 1;
        atomic_store_explicit(word, count, memory_order_relaxed);
    }
    return count - unused;
}

static bool may_die_young(size_t bytes)
{
    return exports_have_died_young && bytes < SMALL_CALL_BYTES;
}

bool onc_export_is_premature(const onc_pointer_t *pointer, size_t bytes)
{
    return may_die_young(bytes) && count_use(pointer) < USES_THAT_REPAY_MAPPING &&
           !exports_include(pointer);
}

bool onc_export_recurs(const onc_pointer_t *pointer, size_t bytes)
{
    return may_die_young(bytes) && pointer->exportable ? !onc_export_is_premature(pointer, bytes)
                                                       : count_use(pointer) >= USES_BEFORE_MAPPING;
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
        !(lasting || onc_export_recurs(pointer, bounds.high - bounds.low)) ||
        onc_export_acquire(gpu, &exported, &index) != CUDA_SUCCESS) {
        return false;
    }
    onc_export_release(index);
    *pointer = exported;
    pointer->exportable = true;
    return true;
}
