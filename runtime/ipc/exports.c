#include "runtime/ipc/exports.h"

#include "runtime/ipc/handles.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/progress/background.h"
#include "runtime/util/clock.h"

#include <search.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* The remaining entries are for withdrawn exports that a peer has not unmapped yet. */
    MAX_LIVE_EXPORTS = EXPORTS - EXPORTS / 8,
    SWEPT_RECENT = 16,
    SWEPT_LARGEST = 8
};

/* The private side of the export with the same index. */
typedef struct export_entry {
    TAILQ_ENTRY(export_entry) link;
    int users;
} export_entry_t;

static const uint64_t busy_peer_timeout = 20 * MILLISECOND;

/* Together these keep the promise that freed memory returns within a second. */
static const uint64_t sweep_period = 200 * MILLISECOND;
static const uint64_t full_sweep_period = 500 * MILLISECOND;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_EXPORTS);
static segment_t *segment;
static export_entry_t entries[EXPORTS];
static int high_water_mark; /* entries from this index on have never been used */
static int live_count;
static void *by_address; /* a tsearch tree of the live exports, which never overlap */
static export_entry_t *largest[SWEPT_LARGEST];
static _Atomic uint64_t unmap_deadline;

/* An entry is in one of these, unless it was withdrawn while in use and still is in use. */
TAILQ_HEAD(entry_list, export_entry);
static struct entry_list live = TAILQ_HEAD_INITIALIZER(live);           /* last used first */
static struct entry_list withdrawn = TAILQ_HEAD_INITIALIZER(withdrawn); /* may still be mapped */
static struct entry_list vacant = TAILQ_HEAD_INITIALIZER(vacant);

static export_t *export_of(const export_entry_t *entry)
{
    return &segment->exports[entry - entries];
}

static int compare_ranges(const void *left, const void *right)
{
    const export_t *a = left;
    const export_t *b = right;
    return (a->base >= b->base + b->size) - (b->base >= a->base + a->size);
}

static export_entry_t *find_overlapping(const onc_pointer_t *pointer)
{
    const export_t wanted = {.base = pointer->base, .size = pointer->size};
    export_t **found = tfind(&wanted, &by_address, compare_ranges);
    return found != NULL ? &entries[*found - segment->exports] : NULL;
}

/* A loop over the same send and receive buffers finds them without a search. */
static export_entry_t *find_live(const onc_pointer_t *pointer)
{
    export_entry_t *entry = TAILQ_FIRST(&live);
    for (int i = 0; entry != NULL && i < 2; i++, entry = TAILQ_NEXT(entry, link)) {
        if (export_of(entry)->buffer_id == pointer->buffer_id) {
            return entry;
        }
    }
    entry = find_overlapping(pointer);
    return entry != NULL && export_of(entry)->buffer_id == pointer->buffer_id ? entry : NULL;
}

static void withdraw(export_entry_t *entry)
{
    export_t *export = export_of(entry);
    INVARIANT(export->buffer_id != 0 && live_count > 0);
    export->buffer_id = 0;
    handle_drop(export);
    tdelete(export, &by_address, compare_ranges);
    TAILQ_REMOVE(&live, entry, link);
    live_count--;
    for (int i = 0; i < SWEPT_LARGEST; i++) {
        largest[i] = largest[i] != entry ? largest[i] : NULL;
    }
    if (entry->users == 0) {
        TAILQ_INSERT_TAIL(&withdrawn, entry, link);
    }
    if (entry->users > 0 || export->importers > 0) {
        segment->withdrawal_log[segment->withdrawals % WITHDRAWAL_LOG] = (int)(entry - entries);
        segment->withdrawals++;
        segment_wake_peers();
    }
}

static void withdraw_freed(export_entry_t *entry)
{
    if (export_of(entry)->importers > 0) {
        unmap_deadline = clock_now() + SECOND;
    }
    withdraw(entry);
}

/* Stops at an entry that a peer still maps, and moves it to the back so that it blocks no other. */
static void reclaim_withdrawn(void)
{
    for (export_entry_t *entry = NULL; (entry = TAILQ_FIRST(&withdrawn)) != NULL;) {
        TAILQ_REMOVE(&withdrawn, entry, link);
        if (export_of(entry)->importers > 0) {
            TAILQ_INSERT_TAIL(&withdrawn, entry, link);
            return;
        }
        TAILQ_INSERT_HEAD(&vacant, entry, link);
    }
}

static uint64_t size_of(const export_entry_t *entry)
{
    return entry != NULL ? export_of(entry)->size : 0;
}

static void note_if_large(export_entry_t *entry)
{
    if (export_of(entry)->importers == 0) {
        return;
    }
    for (int i = 0; i < SWEPT_LARGEST; i++) {
        if (largest[i] == entry) {
            return;
        }
    }
    int smallest = 0;
    for (int i = 1; i < SWEPT_LARGEST; i++) {
        smallest = size_of(largest[i]) < size_of(largest[smallest]) ? i : smallest;
    }
    if (size_of(entry) > size_of(largest[smallest])) {
        largest[smallest] = entry;
    }
}

static bool withdraw_if_held_and_freed(export_entry_t *entry)
{
    const export_t *export = export_of(entry);
    bool held = export->importers > 0 || export->kind != EXPORT_PLAIN; /* by its open file */
    bool freed = entry->users == 0 && held && export_was_freed(export->base, export->buffer_id);
    if (freed) {
        withdraw_freed(entry);
    }
    return freed;
}

/*
 * Checks the most recently used exports and the largest. Only those still allocated count towards
 * SWEPT_RECENT, so any number that were freed together are withdrawn in one sweep.
 */
static void sweep(void)
{
    export_entry_t *unchecked[SWEPT_LARGEST];
    memcpy(unchecked, largest, sizeof unchecked);
    export_entry_t *entry = TAILQ_FIRST(&live);
    for (int kept = 0; entry != NULL && kept < SWEPT_RECENT;) {
        export_entry_t *next = TAILQ_NEXT(entry, link);
        for (int i = 0; i < SWEPT_LARGEST; i++) {
            unchecked[i] = unchecked[i] != entry ? unchecked[i] : NULL;
        }
        kept += withdraw_if_held_and_freed(entry) ? 0 : 1;
        entry = next;
    }
    for (int i = 0; i < SWEPT_LARGEST; i++) {
        if (unchecked[i] != NULL) {
            withdraw_if_held_and_freed(unchecked[i]);
        }
    }
}

/* CUDA does not announce a free, so the background thread polls while there are exports. */
static uint64_t sweep_in_background(void)
{
    static uint64_t next_full_sweep; /* 0 while there are no exports */
    if (next_full_sweep == 0) {
        next_full_sweep = clock_now() + full_sweep_period;
    } else if (clock_now() >= next_full_sweep) {
        onc_exports_sweep_all();
        next_full_sweep = clock_now() + full_sweep_period;
    }
    ONC_LOCKED(&lock);
    sweep();
    bool any = live_count > 0;
    next_full_sweep = any ? next_full_sweep : 0;
    return any ? sweep_period : ONC_UNTIL_WOKEN;
}

static onc_chore_t sweeper = {.run = sweep_in_background};

/* Leaves the entry in the list of vacant ones. NULL if the table or /dev/shm is full. */
static export_entry_t *find_vacant_entry(void)
{
    if (live_count >= MAX_LIVE_EXPORTS) {
        export_entry_t *oldest = TAILQ_LAST(&live, entry_list);
        while (oldest != NULL && oldest->users > 0) {
            oldest = TAILQ_PREV(oldest, entry_list, link);
        }
        if (oldest != NULL) {
            withdraw(oldest);
        }
    }
    reclaim_withdrawn();
    if (TAILQ_EMPTY(&vacant) && high_water_mark < EXPORTS &&
        onc_segment_reserve(&segment->exports[high_water_mark], sizeof(export_t))) {
        export_entry_t *fresh = &entries[high_water_mark++];
        TAILQ_INSERT_HEAD(&vacant, fresh, link);
    }
    return TAILQ_FIRST(&vacant);
}

static CUresult add_export(onc_gpu_t *gpu, const onc_pointer_t *pointer, export_entry_t **added)
{
    /* These were freed. A peer may fail to map the new allocation until it has unmapped them. */
    for (export_entry_t *old = NULL; (old = find_overlapping(pointer)) != NULL;) {
        withdraw_freed(old);
    }
    sweep();
    export_entry_t *entry = find_vacant_entry();
    if (entry == NULL) {
        return ONC_ERROR_NO_SHARED_MEMORY;
    }
    export_t *export = export_of(entry);
    ONC_IN_CONTEXT(gpu);
    ONC_TRY(handle_make(export, pointer));
    export->gpu = gpu->uuid;
    export->base = pointer->base;
    export->size = pointer->size;
    if (tsearch(export, &by_address, compare_ranges) == NULL) {
        handle_drop(export);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    /* Without a probe, peers on this GPU can still map it. */
    onc_peer_access_offer(gpu);
    export->buffer_id = pointer->buffer_id;
    TAILQ_REMOVE(&vacant, entry, link);
    live_count++;
    onc_chore_wake(&sweeper);
    *added = entry;
    return CUDA_SUCCESS;
}

CUresult onc_export_acquire(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index)
{
    ONC_LOCKED(&lock);
    if (segment == NULL) {
        segment = onc_segment_own()->segment;
    }
    export_entry_t *entry = find_live(pointer);
    /* Only a peer's first mapping tells whether it is on another GPU. */
    ONC_TRY(entry == NULL || segment->spans_gpus ? onc_rdma_flush(gpu) : CUDA_SUCCESS);
    if (entry != NULL) {
        TAILQ_REMOVE(&live, entry, link);
    } else {
        ONC_TRY(add_export(gpu, pointer, &entry));
    }
    TAILQ_INSERT_HEAD(&live, entry, link);
    entry->users++;
    *index = (int)(entry - entries);
    return CUDA_SUCCESS;
}

void onc_export_release(int index)
{
    export_entry_t *entry = &entries[index];
    ONC_LOCKED(&lock);
    INVARIANT(entry->users > 0);
    entry->users--;
    if (export_of(entry)->buffer_id != 0) {
        note_if_large(entry);
    } else if (entry->users == 0) {
        TAILQ_INSERT_TAIL(&withdrawn, entry, link);
    }
}

void onc_exports_sweep(void)
{
    ONC_LOCKED(&lock);
    sweep();
}

/* Releases the lock while it asks the driver. */
static void sweep_entry(export_entry_t *entry)
{
    const export_t *export = export_of(entry);
    uint64_t buffer_id = export->buffer_id;
    uint64_t base = export->base;
    if (buffer_id == 0) {
        return;
    }
    onc_unlock(&lock);
    bool freed = export_was_freed(base, buffer_id);
    onc_lock(&lock);
    if (export->buffer_id != buffer_id) {
        return;
    }
    if (freed && entry->users == 0) {
        withdraw_freed(entry);
    } else {
        note_if_large(entry);
    }
}

void onc_exports_sweep_all(void)
{
    ONC_LOCKED(&lock);
    for (int i = 0; i < high_water_mark; i++) {
        sweep_entry(&entries[i]);
    }
}

bool onc_exports_obstruct(const onc_pointer_t *pointer)
{
    const uint64_t granule = 2 << 20; /* CUDA maps small allocations with all others in theirs */
    export_t near = {.base = pointer->base / granule * granule};
    near.size = roundup(pointer->base + pointer->size, granule) - near.base;
    ONC_LOCKED(&lock);
    for (export_entry_t *entry = TAILQ_FIRST(&live), *next = NULL; entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (compare_ranges(export_of(entry), &near) == 0) {
            withdraw_if_held_and_freed(entry);
        }
    }
    export_entry_t *entry = TAILQ_FIRST(&withdrawn);
    while (entry != NULL &&
           (export_of(entry)->importers == 0 || compare_ranges(export_of(entry), &near) != 0)) {
        entry = TAILQ_NEXT(entry, link);
    }
    return entry != NULL;
}

bool onc_exports_returning(void)
{
    if (unmap_deadline == 0) {
        return false;
    }
    ONC_LOCKED(&lock);
    reclaim_withdrawn();
    uint64_t now = clock_now();
    if (TAILQ_EMPTY(&withdrawn) || now > unmap_deadline ||
        segment_peer_busy_since(now - busy_peer_timeout)) {
        unmap_deadline = 0;
    }
    return unmap_deadline != 0;
}

void exports_stop(void)
{
    /* Peers may outlast this session, and nobody would tell them of later frees. */
    while (!TAILQ_EMPTY(&live)) {
        withdraw(TAILQ_FIRST(&live));
    }
    TAILQ_INIT(&withdrawn);
    TAILQ_INIT(&vacant);
    memset(entries, 0, (size_t)high_water_mark * sizeof *entries);
    segment = NULL;
    high_water_mark = 0;
    unmap_deadline = 0;
}
