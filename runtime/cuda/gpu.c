#include "runtime/cuda/gpu.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/cuda/settings.h"
#include "runtime/cuda/streams.h"
#include "runtime/util/history.h"

#include <stdlib.h>
#include <unistd.h>

static onc_mutex_t registry_lock = ONC_MUTEX(ONC_LOCK_GPU_REGISTRY);
static onc_gpu_t *_Atomic registry; /* newest first; grows under the lock, is read without it */
static int holders;
static uint32_t last_serial;

/* This thread's nested calls of onc_gpu_enter. An inner one counts only if it pushes a context. */
static _Thread_local struct {
    int depth;
    bool outermost_pushed;
    CUcontext green; /* the application's green context, if the outermost call hid one */
    const onc_gpu_t *green_of;
    CUstreamCaptureMode capture_mode;
} entered;

/*
 * The handle of a context from cuCtxCreate dangles once that is destroyed. So we ask instead
 * whether `checkmem` is still registered, and use the handle only if there is no such page. Returns
 * CUDA_ERROR_NOT_PERMITTED within a cudaLaunchHostFunc callback.
 */
static CUresult ask_if_alive(const onc_gpu_t *gpu, bool *alive)
{
    if (gpu->checkmem == NULL) {
        unsigned long long id = 0;
        CUresult result = ONC_CUDA(cuCtxGetId, gpu->context, &id);
        *alive = result == CUDA_SUCCESS && id == gpu->context_id;
        return result;
    }
    unsigned type = 0;
    CUresult result =
        pointer_attribute((CUdeviceptr)gpu->checkmem, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type);
    *alive = type == CU_MEMORYTYPE_HOST;
    return result;
}

bool onc_gpu_alive(onc_gpu_t *gpu)
{
    bool alive = false;
    if (atomic_load_explicit(&gpu->gone, memory_order_relaxed)) {
        return false;
    }
    if (ask_if_alive(gpu, &alive) == CUDA_ERROR_NOT_PERMITTED) {
        return true; /* A host function cannot tell. */
    }
    if (!alive) {
        atomic_store(&gpu->gone, true);
    }
    return alive;
}

/* Gives the device of the current context if that is a green one, and -1 if not. */
static CUresult find_green_device(int *device)
{
    void *green = NULL;
    *device = -1;
    CUresult result = onc_cuda.cuStreamGetGreenCtx != NULL
                          ? ONC_CUDA(cuStreamGetGreenCtx, CU_STREAM_LEGACY, &green)
                          : CUDA_SUCCESS;
    return result == CUDA_SUCCESS && green != NULL ? ONC_CUDA(cuCtxGetDevice, device) : result;
}

static CUcontext if_green_on(const onc_gpu_t *gpu, CUcontext current)
{
    int device = -1;
    if (current != gpu->context && current != NULL && gpu->primary) {
        find_green_device(&device);
    }
    return device == gpu->device ? current : NULL;
}

CUcontext onc_gpu_green_context(const onc_gpu_t *gpu)
{
    if (entered.depth > 0) {
        return entered.green_of == gpu ? entered.green : NULL;
    }
    CUcontext current = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    return if_green_on(gpu, current);
}

bool onc_gpu_enter(const onc_gpu_t *gpu)
{
    CUcontext current = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    if (entered.depth == 0) {
        entered.green = if_green_on(gpu, current);
        entered.green_of = gpu;
    }
    bool pushed =
        current != gpu->context && ONC_CUDA(cuCtxPushCurrent, gpu->context) == CUDA_SUCCESS;
    if (entered.depth == 0) {
        entered.outermost_pushed = pushed;
        entered.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        ONC_CUDA(cuThreadExchangeStreamCaptureMode, &entered.capture_mode);
    } else if (!pushed) {
        return false;
    }
    entered.depth++;
    return true;
}

bool gpu_is_entered(void)
{
    return entered.depth > 0;
}

bool onc_gpu_enter_to_launch(const onc_gpu_t *gpu)
{
    CUcontext current = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    return current != gpu->context && onc_gpu_enter(gpu);
}

void onc_gpu_leave(bool switched)
{
    CUcontext popped = NULL;
    if (!switched) {
        return;
    }
    if (--entered.depth > 0 || entered.outermost_pushed) {
        ONC_CUDA(cuCtxPopCurrent, &popped);
    }
    if (entered.depth == 0) {
        ONC_CUDA(cuThreadExchangeStreamCaptureMode, &entered.capture_mode);
    }
}

static void destroy_part(onc_gpu_t *gpu, onc_part_t which)
{
    void *part = atomic_exchange(&gpu->parts[which], NULL);
    if (part != NULL) {
        bool alive = onc_gpu_alive(gpu);
        bool switched = alive && onc_gpu_enter(gpu);
        gpu->part_classes[which]->destroy(part, alive);
        onc_gpu_leave(switched);
        free(part);
    }
}

void onc_gpus_drop_part(onc_part_t which)
{
    for (onc_gpu_t *gpu = registry; gpu != NULL; gpu = gpu->next) {
        destroy_part(gpu, which);
    }
}

static void destroy_gpu(onc_gpu_t *gpu)
{
    for (onc_part_t which = 0; which < ONC_PART_COUNT; which++) {
        destroy_part(gpu, which);
    }
    if (onc_gpu_alive(gpu)) {
        ONC_IN_CONTEXT(gpu);
        streams_destroy(gpu);
        if (gpu->checkmem != NULL) {
            ONC_CUDA(cuMemHostUnregister, gpu->checkmem);
        }
    }
    free(gpu->checkmem);
    free(gpu);
}

static CUcontext active_primary_context(int device)
{
    unsigned flags = 0;
    int active = 0;
    CUcontext context = NULL;
    ONC_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active);
    if (active != 0 && ONC_CUDA(cuDevicePrimaryCtxRetain, &context, device) == CUDA_SUCCESS) {
        ONC_CUDA(cuDevicePrimaryCtxRelease, device);
    }
    return context;
}

/* 0 if the driver does not know it. */
static int attribute_of(int device, CUdevice_attribute attribute)
{
    int value = 0;
    return ONC_CUDA(cuDeviceGetAttribute, &value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

static void describe_device(onc_gpu_t *gpu)
{
    const CUdevice_attribute mps_enabled = 133; /* in cuda.h from CUDA 12.3 */
    int flushes =
        attribute_of(gpu->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS);
    int ordering = attribute_of(gpu->device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
    gpu->primary = active_primary_context(gpu->device) == gpu->context;
    gpu->under_mps = attribute_of(gpu->device, mps_enabled) != 0;
    gpu->shares_managed_memory =
        attribute_of(gpu->device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0;
    gpu->orders_rdma_for_itself = (flushes & CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0 &&
                                  ordering < CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES;
}

/* A page of its own, so that no registration of the application's overlaps it. */
static void *make_checkmem(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *checkmem = aligned_alloc(page, page);
    if (checkmem != NULL && ONC_CUDA(cuMemHostRegister, checkmem, sizeof(int),
                                     CU_MEMHOSTREGISTER_PORTABLE) != CUDA_SUCCESS) {
        free(checkmem);
        return NULL;
    }
    return checkmem;
}

static CUresult start_gpu(onc_gpu_t *gpu)
{
    ONC_IN_CONTEXT(gpu);
    ONC_TRY(ONC_CUDA(cuCtxGetId, gpu->context, &gpu->context_id));
    ONC_TRY(ONC_CUDA(cuCtxGetDevice, &gpu->device));
    describe_device(gpu);
    gpu->checkmem = gpu->primary ? NULL : make_checkmem();
    ONC_TRY(ONC_CUDA(cuDeviceGetUuid_v2, &gpu->uuid, gpu->device));
    ONC_TRY(ONC_CUDA(cuDeviceGetAttribute, &gpu->multiprocessors,
                     CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device));
    return streams_create(gpu);
}

static CUresult add_gpu(CUcontext context, onc_gpu_t **added)
{
    onc_gpu_t *gpu = calloc(1, sizeof *gpu);
    if (gpu == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    gpu->context = context;
    gpu->lock = (onc_mutex_t)ONC_MUTEX(ONC_LOCK_GPU);
    CUresult result = start_gpu(gpu);
    if (result != CUDA_SUCCESS) {
        destroy_gpu(gpu);
        return result;
    }
    /* The scratch of a destroyed context is gone, and must no longer be counted as held. */
    for (onc_gpu_t *earlier = registry; earlier != NULL; earlier = earlier->next) {
        if (!onc_gpu_alive(earlier)) {
            destroy_part(earlier, ONC_PART_SCRATCH);
            destroy_part(earlier, ONC_PART_LAUNCH_FLAGS);
            destroy_part(earlier, ONC_PART_PROBE);
        }
    }
    gpu->serial = ++last_serial;
    gpu->next = registry;
    registry = gpu;
    *added = gpu;
    onc_history.set_ups++;
    return CUDA_SUCCESS;
}

/* A reset keeps the primary context's handle, so only the newest match can be alive. */
static onc_gpu_t *find_gpu(CUcontext context)
{
    onc_gpu_t *gpu = atomic_load_explicit(&registry, memory_order_acquire);
    while (gpu != NULL && gpu->context != context) {
        gpu = gpu->next;
    }
    return gpu != NULL && onc_gpu_alive(gpu) ? gpu : NULL;
}

static CUresult gpu_in_context(CUcontext context, onc_gpu_t **gpu)
{
    *gpu = find_gpu(context);
    if (*gpu != NULL) {
        return CUDA_SUCCESS;
    }
    if (context == NULL) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    ONC_LOCKED(&registry_lock);
    *gpu = find_gpu(context);
    CUresult result = *gpu != NULL ? CUDA_SUCCESS : add_gpu(context, gpu);
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED ? CUDA_ERROR_INVALID_CONTEXT : result;
}

CUresult onc_gpu_current(onc_gpu_t **gpu)
{
    CUcontext context = NULL;
    if (onc_cuda.cuCtxGetCurrent != NULL) {
        ONC_CUDA(cuCtxGetCurrent, &context);
    }
    *gpu = find_gpu(context);
    if (*gpu != NULL) {
        return CUDA_SUCCESS;
    }
    int device = -1;
    CUresult result = context != NULL ? find_green_device(&device) : CUDA_ERROR_INVALID_CONTEXT;
    if (result != CUDA_SUCCESS) {
        return result == CUDA_ERROR_CONTEXT_IS_DESTROYED ? CUDA_ERROR_INVALID_CONTEXT : result;
    }
    return gpu_in_context(device >= 0 ? active_primary_context(device) : context, gpu);
}

onc_gpu_t *gpus_first(void)
{
    return registry;
}

void gpus_for_each(void (*action)(onc_gpu_t *gpu))
{
    ONC_LOCKED(&registry_lock);
    for (onc_gpu_t *gpu = registry; gpu != NULL; gpu = gpu->next) {
        action(gpu);
    }
}

void gpus_check_contexts(void)
{
    for (onc_gpu_t *gpu = registry; gpu != NULL; gpu = gpu->next) {
        onc_gpu_alive(gpu);
    }
}

onc_gpu_t *onc_gpu_any(void)
{
    onc_gpu_t *gpu = NULL;
    if (!onc_driver_started() || onc_gpu_current(&gpu) == CUDA_SUCCESS) {
        return gpu;
    }
    gpu = registry;
    while (gpu != NULL && !onc_gpu_alive(gpu)) {
        gpu = gpu->next;
    }
    return gpu;
}

static CUresult find_holder(const onc_pointer_t *pointer, onc_gpu_t **gpu)
{
    /*
     * Every context reaches managed memory, so it goes with the calling thread. Only a created
     * context on the same device is passed over, because NCCL cannot work there.
     */
    if (pointer->managed && onc_gpu_current(gpu) == CUDA_SUCCESS &&
        ((*gpu)->primary || (*gpu)->device != pointer->device)) {
        return CUDA_SUCCESS;
    }
    if (pointer->context != NULL) {
        return gpu_in_context(pointer->context, gpu);
    }
    /* Any context on the memory's device will do; the thread's own has the work to wait for. */
    if (onc_gpu_current(gpu) == CUDA_SUCCESS && (*gpu)->device == pointer->device) {
        return CUDA_SUCCESS;
    }
    CUcontext primary = active_primary_context(pointer->device);
    for (*gpu = registry; primary == NULL && *gpu != NULL; *gpu = (*gpu)->next) {
        if ((*gpu)->device == pointer->device && onc_gpu_alive(*gpu)) {
            return CUDA_SUCCESS;
        }
    }
    return gpu_in_context(primary, gpu);
}

/* Setting the flag waits for all of the context's work. UCX sets it too. */
static void sync_memops_of_context(onc_gpu_t *gpu)
{
    const unsigned sync_memops = 0x80; /* CU_CTX_SYNC_MEMOPS, in cuda.h from CUDA 12.1 */
    unsigned flags = 0;
    ONC_IN_CONTEXT(gpu);
    if (onc_cuda.cuCtxSetFlags != NULL && ONC_CUDA(cuCtxGetFlags, &flags) == CUDA_SUCCESS &&
        (flags & sync_memops) == 0) {
        ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
        /* Unlike the other calls that wait, this one spoils any capture. */
        if (!is_idle || onc_application.open_captures > 0) {
            return;
        }
        ONC_CUDA(cuCtxSetFlags, flags | sync_memops);
    }
    gpu->syncs_memops = true;
}

/*
 * A blocking copy between device buffers, or a fill, returns at once, and on the per-thread stream
 * we would not wait for it. Setting the attribute waits for such calls on this allocation alone.
 * For pool and virtual memory, only a flag of the whole context does that.
 */
static void sync_memops(onc_gpu_t *gpu, const onc_pointer_t *pointer)
{
    const unsigned yes = 1;
    if (pointer->context != NULL) {
        ONC_IN_CONTEXT(gpu);
        ONC_CUDA(cuPointerSetAttribute, &yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, pointer->base);
    } else if (!gpu->syncs_memops) {
        sync_memops_of_context(gpu);
    }
}

CUresult onc_gpu_of(const onc_pointer_t *pointer, onc_gpu_t **gpu)
{
    CUresult result = find_holder(pointer, gpu);
    if (result == CUDA_SUCCESS && pointer->needs_sync_memops &&
        onc_cuda_settings.wait_for != ONC_WAIT_FOR_NONE) {
        sync_memops(*gpu, pointer);
    }
    return result;
}

CUresult onc_gpu_make_part(onc_gpu_t *gpu, onc_part_t which, const onc_part_class_t *class)
{
    ONC_LOCKED(&gpu->lock);
    if (gpu->parts[which] != NULL) {
        return CUDA_SUCCESS;
    }
    void *part = calloc(1, class->size);
    if (part == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ONC_IN_CONTEXT(gpu);
    CUresult result = class->create != NULL ? class->create(gpu, part) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS) {
        gpu->part_classes[which] = class;
        gpu->parts[which] = part;
        onc_history.set_ups++;
    } else {
        class->destroy(part, true);
        free(part);
    }
    return result;
}

void onc_gpus_retain(void)
{
    ONC_LOCKED(&registry_lock);
    holders++;
}

void onc_gpus_release(void)
{
    ONC_LOCKED(&registry_lock);
    INVARIANT(holders > 0);
    holders--;
    while (holders == 0 && registry != NULL) {
        onc_gpu_t *gpu = registry;
        registry = gpu->next;
        destroy_gpu(gpu);
    }
}
