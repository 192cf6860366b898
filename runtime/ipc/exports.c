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
    int users;     /* a span is one of each of its pieces */
    unsigned uses; /* so far, up to USES_THAT_REPAY_MAPPING */
} export_entry_t;

atomic_bool exports_have_died_young;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_EXPORTS);
static segment_t *segment;
static export_entry_t entries[EXPORTS];
static int live_count;
static atomic_bool has_withdrawn; /* false only while that list is empty */
/* Two tsearch trees hold the live exports. Those in the first never overlap. */
static void *by_address, *spans;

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

static int compare_spans(const void *left, const void *right)
{
    const export_t *a = left;
    const export_t *b = right;
    return a->base != b->base ? (a->base > b->base) - (a->base < b->base)
                              : (a->size > b->size) - (a->size < b->size);
}

static export_entry_t *entry_at(export_t *const *node)
{
    return node != NULL ? &entries[*node - segment->exports] : NULL;
}

static export_entry_t *find_overlapping(uintptr_t base, size_t size)
{
    return entry_at(tfind(&(export_t){.base = base, .size = size}, &by_address, compare_ranges));
}

static bool is_virtual(const onc_pointer_t *pointer)
{
    return pointer->context == NULL && !pointer->pooled;
}

/* A loop over the same send and receive buffers finds them without a search. */
static export_entry_t *find_live(const onc_pointer_t *pointer)
{
    if (is_virtual(pointer)) {
        const export_t wanted = {.base = pointer->base, .size = pointer->size};
        return entry_at(tfind(&wanted, &spans, compare_spans));
    }
    export_entry_t *entry = TAILQ_FIRST(&live);
    for (int i = 0; entry != NULL && i < 2; i++, entry = TAILQ_NEXT(entry, link)) {
        if (export_of(entry)->buffer_id == pointer->buffer_id) {
            return entry;
        }
    }
    entry = find_overlapping(pointer->base, pointer->size);
    return entry != NULL && export_of(entry)->buffer_id == pointer->buffer_id ? entry : NULL;
}

static void retire(export_entry_t *entry)
{
    TAILQ_INSERT_TAIL(&withdrawn, entry, link);
    has_withdrawn = true;
}

static void release(export_entry_t *entry)
{
    INVARIANT(entry->users > 0);
    entry->users--;
    if (export_of(entry)->buffer_id == 0 && entry->users == 0) {
        retire(entry);
    }
}

static void release_pieces(int first, uint64_t bytes)
{
    for (int index = first; bytes > 0; index = segment->exports[index].next_piece) {
        bytes -= segment->exports[index].size;
        release(&entries[index]);
    }
}

/* A piece's spans are withdrawn before it. */
static void withdraw(export_entry_t *entry)
{
    export_t *export = export_of(entry);
    INVARIANT(export->buffer_id != 0 && live_count > 0);
    export->buffer_id = 0;
    handle_drop(export);
    if (export->kind == EXPORT_SPAN) {
        tdelete(export, &spans, compare_spans);
        release_pieces(export->next_piece, export->size);
    } else {
        tdelete(export, &by_address, compare_ranges);
    }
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

static void withdraw_spans_over(const export_entry_t *piece)
{
    for (export_entry_t *entry = TAILQ_FIRST(&live), *next = NULL; piece->users > 0; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (export_of(entry)->kind == EXPORT_SPAN &&
            compare_ranges(export_of(entry), export_of(piece)) == 0) {
            withdraw(entry);
        }
    }
}

static void withdraw_overlapping(uintptr_t base, size_t size)
{
    for (export_entry_t *entry = NULL; (entry = find_overlapping(base, size)) != NULL;) {
        const export_t *export = export_of(entry);
        if (export->kind == EXPORT_PIECE) {
            withdraw_spans_over(entry);
        } else if (export->importers > 0 && entry->uses < USES_THAT_REPAY_MAPPING) {
            exports_have_died_young = true;
        }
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

/* Makes a vacant entry live, once its export has been filled in. */
static CUresult publish(export_entry_t *entry, const onc_gpu_t *gpu, uint64_t buffer_id)
{
    export_t *export = export_of(entry);
    bool is_span = export->kind == EXPORT_SPAN;
    /* These were freed in a way that no hook sees, as a graph's allocations are. */
    if (!is_span) {
        withdraw_overlapping(export->base, export->size);
    }
    if (tsearch(export, is_span ? &spans : &by_address, is_span ? compare_spans : compare_ranges) ==
        NULL) {
        handle_drop(export);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    export->gpu = gpu->uuid;
    export->buffer_id = buffer_id;
    entry->uses = 0;
    TAILQ_REMOVE(&vacant, entry, link);
    TAILQ_INSERT_HEAD(&live, entry, link);
    live_count++;
    return CUDA_SUCCESS;
}

static CUresult take_piece(const onc_gpu_t *gpu, uintptr_t base, export_entry_t **piece)
{
    *piece = find_overlapping(base, 1);
    if (*piece == NULL || export_of(*piece)->kind != EXPORT_PIECE) {
        uint64_t buffer_id = 0;
        if ((*piece = find_vacant_entry()) == NULL) {
            return ONC_ERROR_NO_SHARED_MEMORY;
        }
        ONC_TRY(handle_make_piece(export_of(*piece), base, gpu->device, &buffer_id));
        ONC_TRY(publish(*piece, gpu, buffer_id));
    }
    (*piece)->users++;
    return CUDA_SUCCESS;
}

/* Chains the pieces together. After an error, the first `*taken` bytes must still be released. */
static CUresult take_pieces(const onc_gpu_t *gpu, const onc_pointer_t *pointer, int *first,
                            uint64_t *taken)
{
    for (int *link = first; *taken < pointer->size;) {
        export_entry_t *piece = NULL;
        ONC_TRY(take_piece(gpu, pointer->base + *taken, &piece));
        /* Peers may be reading a link that another span shares, which is already right. */
        if (*link != piece - entries) {
            *link = (int)(piece - entries);
        }
        link = &export_of(piece)->next_piece;
        *taken += export_of(piece)->size;
    }
    return CUDA_SUCCESS;
}

static CUresult add_span(const onc_gpu_t *gpu, const onc_pointer_t *pointer, export_entry_t **span)
{
    int first = -1;
    uint64_t taken = 0;
    CUresult result = take_pieces(gpu, pointer, &first, &taken);
    if (result == CUDA_SUCCESS && (*span = find_vacant_entry()) == NULL) {
        result = ONC_ERROR_NO_SHARED_MEMORY;
    } else if (result == CUDA_SUCCESS) {
        export_t *export = export_of(*span);
        export->kind = EXPORT_SPAN;
        export->base = pointer->base;
        export->size = taken;
        export->next_piece = first;
        result = publish(*span, gpu, segment->exports[first].buffer_id);
    }
    if (result != CUDA_SUCCESS) {
        release_pieces(first, taken);
    }
    return result;
}

static CUresult add_export(onc_gpu_t *gpu, const onc_pointer_t *pointer, export_entry_t **added)
{
    if (!onc_application.is_hooked) {
        return ONC_ERROR_NO_HOOKS;
    }
    ONC_IN_CONTEXT(gpu);
    /* Without a probe, peers on this GPU can still map it. */
    onc_peer_access_offer(gpu);
    if (is_virtual(pointer)) {
        return add_span(gpu, pointer, added);
    }
    if ((*added = find_vacant_entry()) == NULL) {
        return ONC_ERROR_NO_SHARED_MEMORY;
    }
    ONC_TRY(handle_make(export_of(*added), pointer));
    return publish(*added, gpu, pointer->buffer_id);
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
        TAILQ_INSERT_HEAD(&live, entry, link);
    } else {
        ONC_TRY(add_export(gpu, pointer, &entry));
    }
    entry->users++;
    entry->uses += entry->uses < USES_THAT_REPAY_MAPPING;
    *index = (int)(entry - entries);
    return CUDA_SUCCESS;
}

void onc_export_release(int index)
{
    ONC_LOCKED(&lock);
    release(&entries[index]);
}

bool exports_include(const onc_pointer_t *pointer)
{
    ONC_LOCKED(&lock);
    return find_live(pointer) != NULL;
}

void onc_exports_withdraw(uintptr_t address, size_t bytes)
{
    ONC_LOCKED(&lock);
    withdraw_overlapping(address, bytes);
}

/* Virtual memory outlives contexts. */
void exports_withdraw_freed(void)
{
    ONC_LOCKED(&lock);
    for (export_entry_t *entry = TAILQ_FIRST(&live), *next = NULL; entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        const export_t *export = export_of(entry);
        if (export->kind <= EXPORT_POOLED && export_was_freed(export->base, export->buffer_id)) {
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
        export_entry_t *entry = TAILQ_FIRST(&live);
        if (export_of(entry)->kind == EXPORT_PIECE) {
            withdraw_spans_over(entry);
        }
        withdraw(entry);
    }
    TAILQ_INIT(&withdrawn);
    TAILQ_INIT(&vacant);
    memset(entries, 0, segment != NULL ? (size_t)segment->exports_used * sizeof *entries : 0);
    segment = NULL;
}
