/* btl/smcuda exports buffers through rcache/gpusm and maps its peers' through rcache/rgpusm.
 * Both call CUDA in whatever context is current, and keep events and mappings for ever. So each
 * gets a front that holds one real cache per GPU, calls it in that GPU's context, and abandons
 * it when the context is gone. */
#include "component/entries.h"
#include "component/transports.h"

#include "opal/mca/rcache/base/base.h"
#include "opal/opal_cuda.h"

#include <stdlib.h>

typedef struct cache {
    struct cache *next;
    onc_gpu_t *gpu;
    mca_rcache_base_module_t *real;
} cache_t;

typedef struct {
    mca_rcache_base_module_t base;
    mca_rcache_base_component_init_fn_t create_real;
    cache_t *_Atomic caches; /* grows under the lock, is read without it */
} front_t;

static pthread_mutex_t growth_lock = PTHREAD_MUTEX_INITIALIZER;
static mca_rcache_base_component_init_fn_t create_exporter, create_importer;

/* A receiver registers its own buffer, to no purpose, just before it maps the sender's. */
static mca_opal_cuda_reg_t receive_registration;
static _Thread_local onc_gpu_t *receiving_gpu;

static mca_rcache_base_module_t *real_cache(front_t *front, onc_gpu_t *gpu)
{
    pthread_mutex_lock(&growth_lock);
    cache_t *cache = front->caches;
    while (cache != NULL && cache->gpu != gpu) {
        cache = cache->next;
    }
    if (cache == NULL && (cache = malloc(sizeof *cache)) != NULL) {
        *cache = (cache_t){front->caches, gpu, front->create_real(NULL)};
        front->caches = cache;
    }
    pthread_mutex_unlock(&growth_lock);
    return cache != NULL ? cache->real : NULL;
}

static int register_on(onc_gpu_t *gpu, mca_rcache_base_module_t *front, void *address, size_t bytes,
                       uint32_t flags, int32_t access, mca_rcache_base_registration_t **result)
{
    mca_rcache_base_module_t *real = real_cache((front_t *)front, gpu);
    if (real == NULL) {
        return OPAL_ERR_OUT_OF_RESOURCE;
    }
    bool switched = onc_gpu_enter(gpu);
    int status = real->rcache_register(real, address, bytes, flags, access, result);
    onc_gpu_leave(switched);
    return status;
}

/* After a refusal, pml/ob1 quietly sends the message through host memory. */
static int register_own(mca_rcache_base_module_t *front, void *address, size_t bytes,
                        uint32_t flags, int32_t access, mca_rcache_base_registration_t **result)
{
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    *result = NULL;
    if (onc_gpu_holding(address, &pointer, &gpu) != CUDA_SUCCESS) {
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
    int status = onc_wait_for_stream(gpu, CU_STREAM_LEGACY);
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
    return register_on(receiving_gpu, front, address, bytes, flags, access, result);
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
    int status = cache->real->rcache_deregister(cache->real, registration);
    onc_gpu_leave(switched);
    return status;
}

static void finalize(mca_rcache_base_module_t *base)
{
    front_t *front = (front_t *)base;
    for (cache_t *cache = front->caches, *next = NULL; cache != NULL; cache = next) {
        if (cache->real != NULL && onc_gpu_alive(cache->gpu)) {
            bool switched = onc_gpu_enter(cache->gpu);
            cache->real->rcache_finalize(cache->real);
            onc_gpu_leave(switched);
        }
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

static mca_rcache_base_module_t *create_exporter_front(ONC_UNUSED mca_rcache_base_resources_t *none)
{
    return create_front(create_exporter, register_own);
}

static mca_rcache_base_module_t *create_importer_front(ONC_UNUSED mca_rcache_base_resources_t *none)
{
    return create_front(create_importer, register_peers);
}

static void put_in_front(const char *name, mca_rcache_base_component_init_fn_t create,
                         mca_rcache_base_component_init_fn_t *create_real)
{
    mca_rcache_base_component_t *component =
        (mca_rcache_base_component_t *)onc_open_component(&opal_rcache_base_framework, name);
    if (component != NULL && component->rcache_init != create) {
        *create_real = component->rcache_init;
        component->rcache_init = create;
    }
}

void onc_guard_ipc_caches(void)
{
    put_in_front("gpusm", create_exporter_front, &create_exporter);
    put_in_front("rgpusm", create_importer_front, &create_importer);
}
