/* btl/smcuda exports buffers through rcache/gpusm and maps its peers' through rcache/rgpusm.
 * Both call CUDA in whatever context is current, and keep events and mappings for ever. So we put
 * a module of our own, the front, in the place of each. A front holds one real cache for each GPU,
 * calls it in that GPU's context, and abandons it when the context is destroyed. */
#include "compat/frameworks.h"
#include "compat/transports.h"
#include "runtime/cuda/idle.h"
#include "runtime/ipc/flush.h"
#include "runtime/util/invariant.h"

#include "opal/mca/rcache/base/base.h"
#include "opal/opal_cuda.h"

#include <stdlib.h>

typedef struct cache {
    struct cache *next;
    onc_gpu_t *gpu;
    mca_rcache_base_module_t *_Atomic real;
    atomic_int users;
} cache_t;

typedef struct front {
    mca_rcache_base_module_t base;
    struct front *next;
    mca_rcache_base_component_init_fn_t create_real;
    cache_t *_Atomic caches; /* grows under the lock, is read without it */
} front_t;

static onc_mutex_t growth_lock = ONC_MUTEX(ONC_LOCK_IPC_FRONTS);
static front_t *importers; /* one for each peer */
static mca_rcache_base_component_init_fn_t create_exporter, create_importer;
static int (*wait_before_export)(onc_gpu_t *gpu);

/* A receiver registers its own buffer just before it maps the sender's. Nothing reads that
 * registration, but the call tells us which GPU the mapping is for. */
static mca_opal_cuda_reg_t receive_registration;
static _Thread_local onc_gpu_t *receiving_gpu;

/* Counts the caller as a user, which keeps the GPU's cache open until it deregisters. */
static cache_t *use_cache(front_t *front, onc_gpu_t *gpu)
{
    onc_lock(&growth_lock);
    cache_t *cache = front->caches;
    while (cache != NULL && cache->gpu != gpu) {
        cache = cache->next;
    }
    if (cache == NULL && (cache = calloc(1, sizeof *cache)) != NULL) {
        cache->next = front->caches;
        cache->gpu = gpu;
        front->caches = cache;
    }
    if (cache != NULL) {
        cache->real = cache->real != NULL ? cache->real : front->create_real(NULL);
        cache->users++;
    }
    onc_unlock(&growth_lock);
    return cache;
}

static int register_on(onc_gpu_t *gpu, mca_rcache_base_module_t *front, void *address, size_t bytes,
                       uint32_t flags, int32_t access, mca_rcache_base_registration_t **result)
{
    cache_t *cache = use_cache((front_t *)front, gpu);
    if (cache == NULL) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    mca_rcache_base_module_t *real = cache->real;
    bool switched = onc_gpu_enter(gpu);
    int status = real != NULL ? real->rcache_register(real, address, bytes, flags, access, result)
                              : OPAL_ERR_OUT_OF_RESOURCE;
    onc_gpu_leave(switched);
    cache->users -= status != OPAL_SUCCESS ? 1 : 0;
    return status;
}

static void close_real(cache_t *cache)
{
    mca_rcache_base_module_t *real = cache->real;
    cache->real = NULL;
    if (real != NULL && onc_gpu_alive(cache->gpu)) {
        bool switched = onc_gpu_enter(cache->gpu);
        real->rcache_finalize(real);
        onc_gpu_leave(switched);
        free(real);
    }
}

/* rgpusm unmaps only when it is finalized, so we finalize each cache that is not in use. */
static void flush_imports(void)
{
    onc_lock(&growth_lock);
    for (front_t *front = importers; front != NULL; front = front->next) {
        for (cache_t *cache = front->caches; cache != NULL; cache = cache->next) {
            if (cache->users == 0 && cache->real != NULL && onc_gpu_idle(cache->gpu)) {
                close_real(cache);
            }
        }
    }
    onc_unlock(&growth_lock);
}

/* After a refusal, pml/ob1 quietly sends the message through host memory. */
static int register_own(mca_rcache_base_module_t *front, void *address, size_t bytes,
                        uint32_t flags, int32_t access, mca_rcache_base_registration_t **result)
{
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    *result = NULL;
    if (!onc_pointer_on_device(address, &pointer) || onc_gpu_of(&pointer, &gpu) != CUDA_SUCCESS) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    if ((access & MCA_RCACHE_ACCESS_REMOTE_READ) == 0) {
        receiving_gpu = gpu;
        *result = &receive_registration.base;
        return OPAL_SUCCESS;
    }
    if (!pointer.exportable || (uintptr_t)address + bytes > pointer.base + pointer.size) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    /* The receiver's copy knows nothing of this process's streams. */
    int status = wait_before_export(gpu);
    if (status != OPAL_SUCCESS) {
        return status;
    }
    return register_on(gpu, front, (void *)pointer.base, pointer.size, flags, access, result);
}

static int register_peers(mca_rcache_base_module_t *front, void *address, size_t bytes,
                          uint32_t flags, int32_t access, mca_rcache_base_registration_t **result)
{
    if (receiving_gpu == NULL) {
        return OPAL_ERR_NOT_SUPPORTED;
    }
    mca_rcache_base_registration_t *senders = *result;
    int status = register_on(receiving_gpu, front, address, bytes, flags, access, result);
    if (status != OPAL_SUCCESS) {
        onc_ipc_flush();
        *result = senders;
        status = register_on(receiving_gpu, front, address, bytes, flags, access, result);
    }
    return status;
}

static int deregister(mca_rcache_base_module_t *front, mca_rcache_base_registration_t *registration)
{
    cache_t *cache = ((front_t *)front)->caches;
    while (cache != NULL && cache->real != registration->rcache) {
        cache = cache->next;
    }
    if (cache == NULL || cache->real == NULL || !onc_gpu_alive(cache->gpu)) {
        return OPAL_SUCCESS;
    }
    bool switched = onc_gpu_enter(cache->gpu);
    int status = registration->rcache->rcache_deregister(registration->rcache, registration);
    onc_gpu_leave(switched);
    INVARIANT(cache->users > 0);
    cache->users--;
    return status;
}

static void finalize(mca_rcache_base_module_t *base)
{
    front_t *front = (front_t *)base;
    onc_lock(&growth_lock);
    for (front_t **link = &importers; *link != NULL; link = &(*link)->next) {
        if (*link == front) {
            *link = front->next;
            break;
        }
    }
    onc_unlock(&growth_lock);
    for (cache_t *cache = front->caches, *next = NULL; cache != NULL; cache = next) {
        close_real(cache);
        next = cache->next;
        free(cache);
    }
    mca_rcache_base_module_fini(base);
    free(front);
    onc_gpus_release();
}

static mca_rcache_base_module_t *create_front(mca_rcache_base_component_init_fn_t create_real,
                                              mca_rcache_base_module_register_fn_t register_memory)
{
    front_t *front = calloc(1, sizeof *front);
    if (front == NULL) {
        return NULL;
    }
    onc_gpus_retain();
    mca_rcache_base_module_init(&front->base);
    front->base.rcache_register = register_memory;
    front->base.rcache_deregister = deregister;
    front->base.rcache_finalize = finalize;
    front->create_real = create_real;
    return &front->base;
}

static mca_rcache_base_module_t *create_exporter_front(mca_rcache_base_resources_t *resources)
{
    (void)resources;
    return create_front(create_exporter, register_own);
}

static mca_rcache_base_module_t *create_importer_front(mca_rcache_base_resources_t *resources)
{
    (void)resources;
    front_t *front = (front_t *)create_front(create_importer, register_peers);
    if (front != NULL) {
        onc_lock(&growth_lock);
        front->next = importers;
        importers = front;
        onc_unlock(&growth_lock);
    }
    return (mca_rcache_base_module_t *)front;
}

static void put_in_front(const char *name, mca_rcache_base_component_init_fn_t create,
                         mca_rcache_base_component_init_fn_t *create_real)
{
    mca_rcache_base_component_t *component =
        (mca_rcache_base_component_t *)compat_open_component(&opal_rcache_base_framework, name);
    if (component != NULL && component->rcache_init != create) {
        *create_real = component->rcache_init;
        component->rcache_init = create;
    }
}

void compat_guard_ipc_caches(int (*wait_for_work)(onc_gpu_t *gpu))
{
    wait_before_export = wait_for_work;
    onc_ipc_set_flush(ONC_IPC_SMCUDA, flush_imports);
    put_in_front("gpusm", create_exporter_front, &create_exporter);
    put_in_front("rgpusm", create_importer_front, &create_importer);
}
