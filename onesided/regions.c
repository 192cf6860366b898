#include "onesided/regions.h"

#include "runtime/ipc/exports.h"
#include "runtime/ipc/mappings.h"
#include "runtime/ipc/reaper.h"
#include "runtime/shm/arena.h"

#include <sched.h>

void regions_lock(atomic_flag *lock)
{
    while (!regions_try_lock(lock)) {
        sched_yield();
    }
}

_Static_assert(sizeof(regions_t) <= ARENA_UNIT, "a window takes one unit");

regions_t *regions_new(bool shared)
{
    int unit = shared ? onc_arena_take(sizeof(regions_t)) : -1;
    regions_t *regions =
        unit >= 0 ? (void *)onc_segment_own()->segment->arena[unit] : malloc(sizeof *regions);
    if (regions != NULL) {
        *regions = (regions_t){.capacity = FIRST_ATTACHED,
                               .list_unit = -1,
                               .list_offset = offsetof(regions_t, first),
                               .unit = unit};
    }
    return regions;
}

/* With the list locked. */
static void lengthen(regions_t *regions)
{
    size_t bytes = MOST_ATTACHED * sizeof(region_t);
    int unit = regions->unit >= 0 ? onc_arena_take(bytes) : -1;
    if (regions->unit >= 0 && unit < 0) {
        return;
    }
    void *list = unit >= 0 ? onc_segment_own()->segment->arena[unit] : malloc(bytes);
    if (list != NULL) {
        memcpy(list, regions->first, sizeof regions->first);
        regions->capacity = MOST_ATTACHED;
        regions->list_unit = unit;
        regions->list_offset = (ptrdiff_t)((uintptr_t)list - (uintptr_t)regions);
    }
}

void regions_free(regions_t *regions)
{
    if (regions == NULL) {
        return;
    }
    while (regions->count > 0) {
        regions_remove(regions, (void *)regions_list(regions)->base);
    }
    if (regions->list_unit >= 0) {
        onc_arena_give_back(regions->list_unit, NULL, 0);
    } else if (regions->capacity > FIRST_ATTACHED) {
        free(regions_list(regions));
    }
    if (regions->unit >= 0) {
        onc_arena_give_back(regions->unit, NULL, 0);
    } else {
        free(regions);
    }
}

static int export_of(void *base, size_t bytes)
{
    bounds_t bounds = {(uintptr_t)base, (uintptr_t)base + bytes};
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    int export = -1;
    if (!onc_pointer_on_device(base, &pointer) || bounds.high > pointer.base + pointer.size ||
        onc_gpu_of(&pointer, &gpu) != CUDA_SUCCESS || !onc_reaper_start()) {
        return -1;
    }
    ONC_IN_CONTEXT(gpu);
    bool exported = (pointer.exportable || onc_export_by_handle(gpu, &pointer, bounds, true)) &&
                    onc_export_acquire(gpu, &pointer, &export) == CUDA_SUCCESS;
    return exported ? export : -1;
}

bool regions_add(regions_t *regions, void *base, size_t bytes)
{
    region_t region = {(uintptr_t)base, bytes, regions->unit >= 0 ? export_of(base, bytes) : -1};
    regions_lock(&regions->changing);
    if (regions->count == FIRST_ATTACHED && regions->capacity == FIRST_ATTACHED) {
        lengthen(regions);
    }
    bool fits = regions->count < regions->capacity;
    if (fits) {
        regions_list(regions)[regions->count++] = region;
    }
    regions_unlock(&regions->changing);
    if (!fits && region.export >= 0) {
        onc_export_release(region.export);
    }
    return fits;
}

bool regions_remove(regions_t *regions, const void *base)
{
    region_t removed = {.export = -1};
    regions_lock(&regions->changing);
    for (int i = 0; removed.bytes == 0 && i < regions->count; i++) {
        if (regions_list(regions)[i].base == (uintptr_t)base) {
            removed = regions_list(regions)[i];
            regions_list(regions)[i] = regions_list(regions)[--regions->count];
        }
    }
    regions_unlock(&regions->changing);
    if (removed.export >= 0) {
        onc_export_release(removed.export);
    }
    return removed.bytes > 0;
}

bool regions_find(regions_t *regions, bounds_t bounds, region_t *found)
{
    bool holds = false;
    if (regions->count == 0) {
        return false;
    }
    regions_lock(&regions->changing);
    for (int i = 0; !holds && i < regions->count; i++) {
        *found = regions_list(regions)[i];
        holds = bounds.low >= found->base && bounds.high >= bounds.low &&
                bounds.high <= found->base + found->bytes;
    }
    regions_unlock(&regions->changing);
    return holds;
}
