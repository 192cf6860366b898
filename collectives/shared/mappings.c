#include "collectives/shared/mappings.h"

#include "collectives/core/settings.h"
#include "collectives/core/usage.h"
#include "common/ipc.h"

#include <stdlib.h>
#include <sys/queue.h>

struct mapping {
    TAILQ_ENTRY(mapping) by_age;
    mapping_t *same_export; /* in another context */
    peer_t *peer;
    int export;
    uint64_t buffer_id;
    onc_gpu_t *gpu;
    CUdeviceptr address;
    uint64_t shift, size;
    int users;
    bool listed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, mapping) oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);

static export_t *export_of(const mapping_t *mapping)
{
    return &mapping->peer->segment->exports[mapping->export];
}

static CUresult add_mapping(onc_gpu_t *gpu, peer_t *peer, int index, mapping_t **added)
{
    export_t *export = &peer->segment->exports[index];
    mapping_t *mapping = malloc(sizeof *mapping);
    if (mapping == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUdeviceptr address = 0;
    CUresult result =
        onc_cuda.cuIpcOpenMemHandle(&address, export->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result != CUDA_SUCCESS) {
        free(mapping);
        return result;
    }
    *mapping = (mapping_t){.same_export = peer->mappings[index],
                           .peer = peer,
                           .export = index,
                           .buffer_id = export->buffer_id,
                           .gpu = gpu,
                           .address = address,
                           .shift = address - export->base,
                           .size = export->size,
                           .listed = true};
    export->importers++;
    usage.mapped_bytes += mapping->size;
    *added = peer->mappings[index] = mapping;
    return CUDA_SUCCESS;
}

static CUresult acquire(onc_gpu_t *gpu, peer_t *peer, int export, bool may_add, mapping_t **mapping)
{
    CUresult result = CUDA_SUCCESS;
    uint64_t buffer_id = peer->segment->exports[export].buffer_id;
    pthread_mutex_lock(&lock);
    mapping_t *found = peer->mappings[export];
    while (found != NULL && (found->gpu != gpu || found->buffer_id != buffer_id)) {
        found = found->same_export;
    }
    if (found != NULL) {
        TAILQ_REMOVE(&oldest_first, found, by_age);
    } else {
        result = may_add ? add_mapping(gpu, peer, export, &found) : CUDA_ERROR_NOT_MAPPED;
    }
    if (result == CUDA_SUCCESS) {
        TAILQ_INSERT_TAIL(&oldest_first, found, by_age);
        found->users++;
        *mapping = found;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

/* Closing may wait for the GPU, so the lock is let go meanwhile. */
static void unmap(mapping_t *mapping)
{
    mapping_t **link = &mapping->peer->mappings[mapping->export];
    while (*link != mapping) {
        link = &(*link)->same_export;
    }
    *link = mapping->same_export;
    TAILQ_REMOVE(&oldest_first, mapping, by_age);
    usage.mapped_bytes -= mapping->size;
    mapping->listed = false;
    mapping_t closing = *mapping;
    if (mapping->users == 0) {
        free(mapping);
    }
    pthread_mutex_unlock(&lock);
    if (onc_gpu_alive(closing.gpu)) {
        bool switched = onc_gpu_enter(closing.gpu);
        onc_cuda.cuIpcCloseMemHandle(closing.address);
        onc_gpu_leave(switched);
    }
    export_of(&closing)->importers--;
    pthread_mutex_lock(&lock);
}

static bool unmap_oldest(bool (*unwanted)(const mapping_t *))
{
    mapping_t *mapping = TAILQ_FIRST(&oldest_first);
    while (mapping != NULL && !unwanted(mapping)) {
        mapping = TAILQ_NEXT(mapping, by_age);
    }
    if (mapping != NULL) {
        unmap(mapping);
    }
    return mapping != NULL;
}

static bool is_idle(const mapping_t *mapping)
{
    return mapping->users == 0;
}

/* Users do not matter: the owner withdraws only after its collective is over. */
static bool is_stale(const mapping_t *mapping)
{
    return export_of(mapping)->buffer_id != mapping->buffer_id || mapping->buffer_id == 0 ||
           mapping->gpu->gone;
}

static bool is_any(const mapping_t *mapping)
{
    return mapping != NULL;
}

void mappings_release(mapping_t **mappings, int count)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++) {
        if (--mappings[i]->users == 0 && !mappings[i]->listed) {
            free(mappings[i]);
        }
    }
    while (usage.mapped_bytes > settings.mapped_limit && unmap_oldest(is_idle)) {
    }
    pthread_mutex_unlock(&lock);
}

/* Also waits for what another thread is unmapping. */
static void unmap_all(bool (*unwanted)(const mapping_t *))
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    pthread_mutex_lock(&lock);
    while (unmap_oldest(unwanted)) {
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&one_at_a_time);
}

CUresult mapping_acquire(onc_gpu_t *gpu, peer_t *peer, int export, mapping_t **mapping,
                         uint64_t *shift)
{
    CUresult result = acquire(gpu, peer, export, false, mapping);
    /* The new allocation may be in the place of a freed one, which must go first. */
    if (result != CUDA_SUCCESS) {
        unmap_all(is_stale);
        result = acquire(gpu, peer, export, true, mapping);
    }
    if (result != CUDA_SUCCESS) {
        onc_ipc_flush();
        result = acquire(gpu, peer, export, true, mapping);
    }
    *shift = result == CUDA_SUCCESS ? (*mapping)->shift : 0;
    return result;
}

void mappings_flush(void)
{
    unmap_all(is_idle);
}

void mappings_reap(void)
{
    unmap_all(is_stale);
}

void mappings_stop(void)
{
    unmap_all(is_any);
}
