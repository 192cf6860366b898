#include "runtime/ipc/mappings.h"

#include "runtime/cuda/idle.h"
#include "runtime/ipc/mapping_table.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/observe/usage.h"
#include "runtime/util/limits.h"

#include <stdlib.h>

static onc_mutex_t lock = ONC_MUTEX(ONC_LOCK_MAPPINGS);

static CUresult add_mapping(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **added)
{
    export_t *export = &peer->segment->exports[index];
    mapping_t *mapping = malloc(sizeof *mapping);
    if (mapping == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    imported_t imported;
    CUresult result = import_open(gpu, peer, export, &imported);
    if (result != CUDA_SUCCESS) {
        free(mapping);
        return result;
    }
    *mapping = (mapping_t){.peer = peer,
                           .export = index,
                           .buffer_id = export->buffer_id,
                           .gpu = gpu,
                           .shift = imported.address - export->base,
                           .imported = imported};
    export->importers++;
    mapping_table_add(mapping);
    onc_usage.mapped_bytes += mapping->imported.size;
    *added = mapping;
    return CUDA_SUCCESS;
}

static CUresult acquire(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping)
{
    ONC_LOCKED(&lock);
    mapping_t *found = mapping_table_use(gpu, peer, export);
    ONC_TRY(found == NULL ? add_mapping(gpu, peer, export, &found) : CUDA_SUCCESS);
    found->users++;
    *mapping = found;
    return CUDA_SUCCESS;
}

/* Closing is slow, so this releases the lock and takes it again. */
static void unmap(mapping_t *mapping)
{
    INVARIANT(onc_usage.mapped_bytes >= mapping->imported.size);
    mapping_table_remove(mapping);
    onc_usage.mapped_bytes -= mapping->imported.size;
    mapping_t closing = *mapping;
    if (mapping->users == 0) {
        free(mapping);
    }
    onc_unlock(&lock);
    import_close(closing.gpu, &closing.imported);
    export_of(&closing)->importers--;
    onc_lock(&lock);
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

static mapping_t *pick_surplus(const onc_gpu_t *gpu)
{
    return onc_usage.mapped_bytes > onc_limits.mapped_bytes ? pick_idle(gpu) : NULL;
}

static mapping_t *pick_any(const onc_gpu_t *gpu)
{
    mapping_t *stale = pick_stale(gpu);
    return stale != NULL ? stale : first_on(gpu, mapping_table_oldest(), true);
}

/* Whoever takes this knows that what another thread was unmapping is closed. */
static onc_mutex_t one_at_a_time = ONC_MUTEX(ONC_LOCK_UNMAPPING);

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

/* False if a busy context keeps some. The idle test may block, so no lock is held meanwhile. */
static bool unmap_where_idle(pick_fn pick, bool (*idle)(onc_gpu_t *))
{
    bool all = true;
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        if (!has_unwanted(gpu, pick)) {
            continue;
        }
        if (idle(gpu)) {
            unmap_unwanted(gpu, pick);
        } else {
            all = false;
        }
    }
    return all;
}

void onc_mappings_release(mapping_t **mappings, int count)
{
    onc_lock(&lock);
    for (int i = 0; i < count; i++) {
        INVARIANT(mappings[i]->users > 0);
        if (--mappings[i]->users == 0 && !mappings[i]->listed) {
            free(mappings[i]);
        }
    }
    onc_unlock(&lock);
    if (onc_usage.mapped_bytes > onc_limits.mapped_bytes) {
        unmap_where_idle(pick_surplus, onc_gpu_idle);
    }
}

static CUresult map_or_flush(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping)
{
    /* The new allocation may have the address of a freed one, which must be unmapped first. */
    if (!unmap_where_idle(pick_stale, onc_gpu_idle)) {
        return ONC_ERROR_BUSY;
    }
    if (acquire(gpu, peer, export, mapping) == CUDA_SUCCESS) {
        return CUDA_SUCCESS;
    }
    if (!onc_gpu_idle(gpu)) {
        return ONC_ERROR_BUSY;
    }
    onc_mappings_flush();
    return acquire(gpu, peer, export, mapping);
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
        mapping_t *mapping = mapping_table_use(gpu, import->peer, import->export);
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
    onc_idle_rearm(gpu);
    return onc_mappings_acquire(gpu, &(onc_import_t){peer, export, address}, 1, mapping, &unused);
}

/* The export that onc_mappings_drop has been given, for pick_dropped. */
static _Thread_local struct {
    const peer_t *peer;
    int export;
} dropped;

static mapping_t *pick_dropped(const onc_gpu_t *gpu)
{
    mapping_t *mapping = mapping_table_use(gpu, dropped.peer, dropped.export);
    return mapping != NULL && mapping->users == 0 ? mapping : NULL;
}

void onc_mappings_drop(const peer_t *peer, int export)
{
    dropped.peer = peer;
    dropped.export = export;
    unmap_where_idle(pick_dropped, onc_gpu_idle);
}

void onc_mappings_flush(void)
{
    unmap_where_idle(pick_idle, onc_gpu_idle);
}

bool onc_mappings_reap(bool (*idle)(onc_gpu_t *))
{
    return unmap_where_idle(pick_stale, idle);
}

bool mappings_are_stale(void)
{
    ONC_LOCKED(&lock);
    return mapping_table_stale() != NULL;
}

void mappings_stop(void)
{
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        unmap_unwanted(gpu, pick_any);
    }
    mapping_table_stop();
}
