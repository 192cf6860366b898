#include "runtime/ipc/exports.h"

#include "runtime/cuda/hooks.h"
#include "runtime/ipc/handles.h"
#include "runtime/ipc/peer_access.h"

#include <search.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    /* The remaining entries are for withdrawn exports that a peer has not unmapped yet. */
    MAX_LIVE_EXPORTS = EXPORTS - EXPORTS / 8
};

/* The private side of the export with the same index. */
typedef struct export_entry {
    TAILQ_ENTRY(export_entry) link;
    int users;
} export_entry_t;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_EXPORTS);
static segment_t *segment;
static export_entry_t entries[EXPORTS];
static int live_count;
static atomic_bool has_withdrawn; /* false only while that list is empty */
static void *by_address;          /* a tsearch tree of the live exports, which never overlap */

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

static void retire(export_entry_t *entry)
{
    TAILQ_INSERT_TAIL(&withdrawn, entry, link);
    has_withdrawn = true;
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
    if (entry->users == 0) {
        retire(entry);
    }
    if (entry->users > 0 || export->importers > 0) {
        segment->withdrawal_log[segment->withdrawals % WITHDRAWAL_LOG] = (int)(entry - entries);
        segment->withdrawals++;
        segment_wake_all(0);
    }
}

static void withdraw_overlapping(const onc_pointer_t *range)
{
    for (export_entry_t *entry = NULL; (entry = find_overlapping(range)) != NULL;) {
        withdraw(entry);
    }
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
    if (TAILQ_EMPTY(&vacant) && segment->exports_used < EXPORTS &&
        onc_segment_reserve(&segment->exports[segment->exports_used], sizeof(export_t))) {
        export_entry_t *fresh = &entries[segment->exports_used++];
        TAILQ_INSERT_HEAD(&vacant, fresh, link);
    }
    return TAILQ_FIRST(&vacant);
}

static CUresult add_export(onc_gpu_t *gpu, const onc_pointer_t *pointer, export_entry_t **added)
{
    if (!onc_application.is_hooked) {
        return ONC_ERROR_NO_HOOKS;
    }
    /* These were freed in a way that no hook sees, as a graph's allocations are. */
    withdraw_overlapping(pointer);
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
    if (export_of(entry)->buffer_id == 0 && entry->users == 0) {
        retire(entry);
    }
}

void onc_exports_withdraw(uintptr_t address, size_t bytes)
{
    ONC_LOCKED(&lock);
    withdraw_overlapping(&(onc_pointer_t){.base = address, .size = bytes});
}

void exports_withdraw_freed(void)
{
    ONC_LOCKED(&lock);
    for (export_entry_t *entry = TAILQ_FIRST(&live), *next = NULL; entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (export_was_freed(export_of(entry)->base, export_of(entry)->buffer_id)) {
            withdraw(entry);
        }
    }
}

bool onc_exports_obstruct(const onc_pointer_t *pointer)
{
    if (!has_withdrawn) {
        return false;
    }
    ONC_LOCKED(&lock);
    reclaim_withdrawn();
    has_withdrawn = !TAILQ_EMPTY(&withdrawn);
    export_entry_t *entry = TAILQ_FIRST(&withdrawn);
    while (entry != NULL && (export_of(entry)->importers == 0 ||
                             !ranges_share_granule(export_of(entry)->base, export_of(entry)->size,
                                                   pointer->base, pointer->size))) {
        entry = TAILQ_NEXT(entry, link);
    }
    return entry != NULL;
}

void exports_stop(void)
{
    /* Peers may outlast this session, and nobody would tell them of later frees. */
    while (!TAILQ_EMPTY(&live)) {
        withdraw(TAILQ_FIRST(&live));
    }
    TAILQ_INIT(&withdrawn);
    TAILQ_INIT(&vacant);
    memset(entries, 0, segment != NULL ? (size_t)segment->exports_used * sizeof *entries : 0);
    segment = NULL;
}
