#include "runtime/ipc/mappings.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/ipc/mapping_table.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/observe/usage.h"
#include "runtime/util/clock.h"
#include "runtime/util/limits.h"

#include <stdlib.h>
#include <sys/param.h>

static const uint64_t longest_wait_to_map = 10 * MILLISECOND;

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_MAPPINGS);

/* Whoever takes this knows that what another thread was unmapping is closed. */
static onc_mutex_t one_at_a_time = ONC_MUTEX(ONC_LOCK_UNMAPPING);

static void release(mapping_t *mapping)
{
    INVARIANT(mapping->users > 0);
    if (--mapping->users == 0 && !mapping->listed) {
        free(mapping);
    }
}

static void release_pieces(const mapping_t *span)
{
    for (size_t i = 0; i < span->piece_count; i++) {
        release(span->pieces[i]);
    }
    free((void *)span->pieces);
}

static mapping_t describe(onc_gpu_t *gpu, peer_t *peer, int index)
{
    return (mapping_t){.peer = peer,
                       .export = index,
                       .buffer_id = peer->segment->exports[index].buffer_id,
                       .gpu = gpu};
}

static void list(mapping_t *mapping)
{
    mapping->shift = mapping->imported.address - export_of(mapping)->base;
    export_of(mapping)->importers++;
    mapping_table_add(mapping);
}

static CUresult add_import(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **added)
{
    mapping_t *mapping = malloc(sizeof *mapping);
    if (mapping == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *mapping = describe(gpu, peer, index);
    CUresult result = import_open(gpu, peer, export_of(mapping), &mapping->imported);
    if (result != CUDA_SUCCESS) {
        free(mapping);
        return result;
    }
    list(mapping);
    onc_usage.mapped_bytes += mapping->imported.size;
    *added = mapping;
    return CUDA_SUCCESS;
}

/* The chain is broken only if the owner has freed the memory while it was in use. */
static CUresult take_pieces(mapping_t *span, uint64_t base, uint64_t bytes)
{
    int index = export_of(span)->next_piece;
    for (uint64_t address = base; address < base + bytes;) {
        const export_t *export = &span->peer->segment->exports[(unsigned)index % EXPORTS];
        if (export->kind != EXPORT_PIECE || export->base != address || export->buffer_id == 0 ||
            export->size < MAPPING_GRANULE) {
            return CUDA_ERROR_INVALID_VALUE;
        }
        mapping_t *piece = mapping_table_find(span->gpu, span->peer, index);
        ONC_TRY(piece == NULL ? add_import(span->gpu, span->peer, index, &piece) : CUDA_SUCCESS);
        piece->users++;
        span->pieces[span->piece_count++] = piece;
        span->imported.address = base + piece->shift;
        address += export->size;
        index = export->next_piece;
    }
    return CUDA_SUCCESS;
}

static CUresult add_span(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **added)
{
    mapping_t span = describe(gpu, peer, index);
    span.imported = (imported_t){.kind = EXPORT_SPAN, .size = export_of(&span)->size};
    span.pieces =
        (mapping_t **)calloc(howmany(span.imported.size, MAPPING_GRANULE), sizeof(void *));
    CUresult result = span.pieces != NULL
                          ? take_pieces(&span, export_of(&span)->base, span.imported.size)
                          : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS && (*added = malloc(sizeof span)) != NULL) {
        **added = span;
        list(*added);
        return CUDA_SUCCESS;
    }
    release_pieces(&span);
    return result != CUDA_SUCCESS ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult find_or_add(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping)
{
    ONC_LOCKED(&lock);
    mapping_t *found = mapping_table_find(gpu, peer, export);
    if (found == NULL) {
        bool is_span = peer->segment->exports[export].kind == EXPORT_SPAN;
        ONC_TRY(segment_introduce(peer) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY);
        ONC_TRY((is_span ? add_span : add_import)(gpu, peer, export, &found));
    }
    found->users++;
    *mapping = found;
    return CUDA_SUCCESS;
}

/* A piece has only one place, which another thread may still be vacating. */
static CUresult acquire(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping)
{
    ONC_LOCKED(&one_at_a_time);
    return find_or_add(gpu, peer, export, mapping);
}

/* Closing is slow, so this may release the lock and take it again. */
static void unmap(mapping_t *mapping)
{
    mapping_table_remove(mapping);
    mapping_t closing = *mapping;
    if (mapping->users == 0) {
        free(mapping);
    }
    if (closing.imported.kind == EXPORT_SPAN) {
        release_pieces(&closing);
    } else {
        INVARIANT(onc_usage.mapped_bytes >= closing.imported.size);
        onc_usage.mapped_bytes -= closing.imported.size;
        onc_unlock(&lock);
        import_close(closing.gpu, &closing.imported);
        onc_lock(&lock);
    }
    export_of(&closing)->importers--;
}

/* Each of these picks the next of a GPU's mappings to close, or NULL. */
typedef mapping_t *(*pick_fn)(const onc_gpu_t *gpu);

static mapping_t *first_on(const onc_gpu_t *gpu, mapping_t *mapping, bool even_in_use)
{
    while (mapping != NULL && (mapping->gpu != gpu || (mapping->users > 0 && !even_in_use))) {
        mapping = TAILQ_NEXT(mapping, link);
    }
    return mapping;
}

static mapping_t *pick_stale(const onc_gpu_t *gpu)
{
    return first_on(gpu, mapping_table_stale(), true);
}

static mapping_t *pick_idle(const onc_gpu_t *gpu)
{
    mapping_t *stale = pick_stale(gpu);
    return stale != NULL ? stale : first_on(gpu, mapping_table_oldest(), false);
}

static mapping_t *pick_any(const onc_gpu_t *gpu)
{
    mapping_t *stale = pick_stale(gpu);
    return stale != NULL ? stale : first_on(gpu, mapping_table_oldest(), true);
}

static bool has_unwanted(const onc_gpu_t *gpu, pick_fn pick)
{
    ONC_LOCKED(&one_at_a_time);
    onc_lock(&lock);
    bool found = pick(gpu) != NULL;
    onc_unlock(&lock);
    return found;
}

static void unmap_unwanted(const onc_gpu_t *gpu, pick_fn pick)
{
    ONC_LOCKED(&one_at_a_time);
    onc_lock(&lock);
    for (mapping_t *mapping = NULL; (mapping = pick(gpu)) != NULL;) {
        unmap(mapping);
    }
    onc_unlock(&lock);
}

/* False if a busy context keeps some. */
static bool unmap_where_idle(pick_fn pick, uint64_t patience)
{
    bool all = true;
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        if (!has_unwanted(gpu, pick)) {
            continue;
        }
        ONC_KEEP_IDLE(gpu, patience);
        if (is_idle) {
            unmap_unwanted(gpu, pick);
        }
        all &= is_idle;
    }
    return all;
}

void onc_mappings_release(mapping_t **mappings, int count)
{
    onc_lock(&lock);
    for (int i = 0; i < count; i++) {
        release(mappings[i]);
    }
    onc_unlock(&lock);
}

/* CUDA will not map an allocation while it maps a freed one that had the same address. */
static bool is_obstructed(const peer_t *peer, const export_t *export)
{
    ONC_LOCKED(&one_at_a_time);
    onc_lock(&lock);
    const mapping_t *stale = mapping_table_stale();
    while (stale != NULL &&
           (stale->peer != peer || stale->imported.kind == EXPORT_SPAN ||
            !ranges_share_granule(stale->imported.address - stale->shift, stale->imported.size,
                                  export->base, export->size))) {
        stale = TAILQ_NEXT(stale, link);
    }
    onc_unlock(&lock);
    return stale != NULL;
}

/* Without side work, a busy context is only ending work that the call had to wait for anyway. */
static uint64_t patience_to_map(const export_t *export)
{
    return onc_application.has_side_work
               ? MIN(longest_wait_to_map, export->size / HOST_BYTES_PER_NANOSECOND)
               : longest_wait_to_map;
}

static CUresult map_or_flush(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **mapping)
{
    const export_t *export = &peer->segment->exports[index];
    uint64_t patience = patience_to_map(export);
    if (!onc_application.is_hooked) {
        return ONC_ERROR_NO_HOOKS;
    }
    if (is_obstructed(peer, export) && !onc_mappings_reap(patience)) {
        return ONC_ERROR_BUSY;
    }
    if (acquire(gpu, peer, index, mapping) == CUDA_SUCCESS) {
        return CUDA_SUCCESS;
    }
    ONC_KEEP_IDLE(gpu, patience);
    if (!is_idle) {
        return ONC_ERROR_BUSY;
    }
    onc_mappings_flush();
    return acquire(gpu, peer, index, mapping);
}

/* A refusal costs two attempts and all other mappings, so it is not risked again. */
static CUresult map_anew(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **mapping)
{
    const export_t *export = &peer->segment->exports[index];
    uint64_t buffer_id = export->buffer_id;
    refused_mapping_t *refusal = &peer->refusals[buffer_id % REFUSALS];
    onc_lock(&lock);
    CUresult result =
        refusal->buffer_id == buffer_id && refusal->gpu == gpu ? refusal->error : CUDA_SUCCESS;
    onc_unlock(&lock);
    ONC_TRY(result);
    if (memcmp(&export->gpu, &gpu->uuid, sizeof gpu->uuid) != 0) {
        ONC_TRY(onc_peer_access_check(gpu, peer, &export->gpu));
    }
    result = map_or_flush(gpu, peer, index, mapping);
    if (result != CUDA_SUCCESS && result != ONC_ERROR_BUSY) {
        ONC_LOCKED(&lock);
        *refusal = (refused_mapping_t){buffer_id, gpu, result};
    }
    return result;
}

CUresult onc_mappings_acquire(onc_gpu_t *gpu, const onc_import_t *imports, int count,
                              mapping_t **mappings, int *acquired)
{
    CUresult result = CUDA_SUCCESS;
    onc_lock(&lock);
    for (*acquired = 0; *acquired < count; ++*acquired) {
        const onc_import_t *import = &imports[*acquired];
        mapping_t *mapping = mapping_table_find(gpu, import->peer, import->export);
        if (mapping != NULL) {
            mapping->users++;
        } else {
            onc_unlock(&lock);
            result = map_anew(gpu, import->peer, import->export, &mapping);
            onc_lock(&lock);
        }
        if (result != CUDA_SUCCESS) {
            break;
        }
        mappings[*acquired] = mapping;
        *import->address += mapping->shift;
    }
    onc_unlock(&lock);
    return result;
}

CUresult onc_mapping_acquire(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping,
                             uint64_t *address)
{
    int unused = 0;
    return onc_mappings_acquire(gpu, &(onc_import_t){peer, export, address}, 1, mapping, &unused);
}

void onc_mappings_flush(void)
{
    unmap_where_idle(pick_idle, ONC_BRIEFLY);
}

bool onc_mappings_reap(uint64_t patience)
{
    return unmap_where_idle(pick_stale, patience);
}

void mappings_stop(void)
{
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        unmap_unwanted(gpu, pick_any);
    }
    mapping_table_stop();
}
