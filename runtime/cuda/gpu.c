#include "runtime/cuda/gpu.h"

#include "runtime/cuda/settings.h"

#include <stdlib.h>
#include <unistd.h>

static onc_mutex_t registry_lock = ONC_MUTEX(ONC_LOCK_GPU_REGISTRY);
static onc_gpu_t *_Atomic registry; /* newest first; grows under the lock, is read without it */
static int holders;
static uint32_t last_serial;

/* An inner onc_gpu_enter counts only if it pushes a context. */
static _Thread_local struct {
    int depth;
    bool outermost_pushed;
    CUstreamCaptureMode capture_mode;
} entered;

bool onc_gpu_alive(onc_gpu_t *gpu)
{
    if (atomic_load_explicit(&gpu->gone, memory_order_relaxed)) {
        return false;
    }
    unsigned type = 0;
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    void *value = &type;
    if (onc_cuda.cuPointerGetAttributes(1, &attribute, &value, (CUdeviceptr)gpu->checkmem) ==
        CUDA_ERROR_NOT_PERMITTED) {
        return true; /* A host function cannot tell. */
    }
    if (type != CU_MEMORYTYPE_HOST) {
        atomic_store(&gpu->gone, true);
    }
    return type == CU_MEMORYTYPE_HOST;
}

bool onc_gpu_enter(const onc_gpu_t *gpu)
{
    CUcontext current = NULL;
    onc_cuda.cuCtxGetCurrent(&current);
    bool pushed =
        current != gpu->context && onc_cuda.cuCtxPushCurrent(gpu->context) == CUDA_SUCCESS;
    if (entered.depth == 0) {
        entered.outermost_pushed = pushed;
        entered.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        onc_cuda.cuThreadExchangeStreamCaptureMode(&entered.capture_mode);
    } else if (!pushed) {
        return false;
    }
    entered.depth++;
    return true;
}

bool onc_gpu_enter_to_launch(const onc_gpu_t *gpu)
{
    CUcontext current = NULL;
    onc_cuda.cuCtxGetCurrent(&current);
    return current != gpu->context && onc_gpu_enter(gpu);
}

void onc_gpu_leave(bool switched)
{
    CUcontext popped = NULL;
    if (!switched) {
        return;
    }
    if (--entered.depth > 0 || entered.outermost_pushed) {
        onc_cuda.cuCtxPopCurrent(&popped);
    }
    if (entered.depth == 0) {
        onc_cuda.cuThreadExchangeStreamCaptureMode(&entered.capture_mode);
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
    bool alive = onc_gpu_alive(gpu);
    bool switched = alive && onc_gpu_enter(gpu);
    for (int i = 0; alive && i < ONC_STREAM_COUNT && gpu->streams[i] != NULL; i++) {
        onc_cuda.cuStreamDestroy(gpu->streams[i]);
    }
    if (alive) {
        onc_cuda.cuMemHostUnregister(gpu->checkmem);
    }
    onc_gpu_leave(switched);
    free(gpu->checkmem);
    free(gpu);
}

static CUcontext active_primary_context(int device)
{
    unsigned flags = 0;
    int active = 0;
    CUcontext context = NULL;
    onc_cuda.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (active != 0 && onc_cuda.cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS) {
        onc_cuda.cuDevicePrimaryCtxRelease(device);
    }
    return context;
}

static bool runs_under_mps(int device)
{
    const CUdevice_attribute mps_enabled = 133; /* in cuda.h from CUDA 12.3 */
    int enabled = 0;
    return onc_cuda.cuDeviceGetAttribute(&enabled, mps_enabled, device) == CUDA_SUCCESS &&
           enabled != 0;
}

/*
 * At the usual priority, a kernel starts only once every block of an earlier one has. NCCL's keep
 * that priority, since they hold multiprocessors while they wait for other GPUs.
 */
static CUresult create_stream(onc_gpu_t *gpu, onc_stream_t stream)
{
    const int highest_priority = -100; /* CUDA takes the nearest that the device has */
    bool ordered = onc_stream_is_ordered(stream) && onc_cuda_settings.wait_for != ONC_WAIT_FOR_NONE;
    bool for_nccl = stream == ONC_STREAM_NCCL || stream == ONC_STREAM_NCCL_ORDERED;
    return onc_cuda.cuStreamCreateWithPriority(&gpu->streams[stream],
                                               ordered ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING,
                                               for_nccl ? 0 : highest_priority);
}

static CUresult start_gpu(onc_gpu_t *gpu)
{
    CUresult result = onc_cuda.cuCtxGetDevice(&gpu->device);
    if (result == CUDA_SUCCESS) {
        gpu->primary = active_primary_context(gpu->device) == gpu->context;
        gpu->under_mps = runs_under_mps(gpu->device);
        result = onc_cuda.cuDeviceGetUuid_v2(&gpu->uuid, gpu->device);
    }
    if (result == CUDA_SUCCESS) {
        result = onc_cuda.cuDeviceGetAttribute(
            &gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device);
    }
    if (result == CUDA_SUCCESS) {
        result =
            onc_cuda.cuMemHostRegister(gpu->checkmem, sizeof(int), CU_MEMHOSTREGISTER_PORTABLE);
    }
    for (int i = 0; result == CUDA_SUCCESS && i < ONC_STREAM_COUNT; i++) {
        result = create_stream(gpu, i);
    }
    return result;
}

static CUresult add_gpu(CUcontext context, onc_gpu_t **added)
{
    /* A page of its own, so that no registration of the application's overlaps it. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *checkmem = aligned_alloc(page, page);
    onc_gpu_t *gpu = calloc(1, sizeof *gpu);
    if (gpu == NULL || checkmem == NULL) {
        free(checkmem);
        free(gpu);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    gpu->context = context;
    gpu->checkmem = checkmem;
    gpu->lock = (onc_mutex_t)ONC_MUTEX(ONC_LOCK_GPU);
    bool switched = onc_gpu_enter(gpu);
    CUresult result = start_gpu(gpu);
    onc_gpu_leave(switched);
    if (result != CUDA_SUCCESS) {
        destroy_gpu(gpu);
        return result;
    }
    /* The scratch of a destroyed context is gone, and must no longer be counted as held. */
    for (onc_gpu_t *earlier = registry; earlier != NULL; earlier = earlier->next) {
        if (!onc_gpu_alive(earlier)) {
            destroy_part(earlier, ONC_PART_SCRATCH);
            destroy_part(earlier, ONC_PART_OUTBOX);
        }
    }
    gpu->serial = ++last_serial;
    gpu->next = registry;
    registry = gpu;
    *added = gpu;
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
    onc_lock(&registry_lock);
    *gpu = find_gpu(context);
    CUresult result = *gpu != NULL ? CUDA_SUCCESS : add_gpu(context, gpu);
    onc_unlock(&registry_lock);
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED ? CUDA_ERROR_INVALID_CONTEXT : result;
}

CUresult onc_gpu_current(onc_gpu_t **gpu)
{
    CUcontext context = NULL;
    if (onc_cuda.cuCtxGetCurrent != NULL) {
        onc_cuda.cuCtxGetCurrent(&context);
    }
    return gpu_in_context(context, gpu);
}

onc_gpu_t *gpus_first(void)
{
    return registry;
}

onc_gpu_t *onc_gpu_latest(void)
{
    onc_gpu_t *gpu = registry;
    while (gpu != NULL && !onc_gpu_alive(gpu)) {
        gpu = gpu->next;
    }
    return gpu;
}

CUresult onc_gpu_of(const onc_pointer_t *pointer, onc_gpu_t **gpu)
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

static CUresult create_part(onc_gpu_t *gpu, onc_part_t which, const onc_part_class_t *class)
{
    void *part = calloc(1, class->size);
    if (part == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    bool switched = onc_gpu_enter(gpu);
    CUresult result = class->create != NULL ? class->create(gpu, part) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS) {
        gpu->part_classes[which] = class;
        gpu->parts[which] = part;
    } else {
        class->destroy(part, true);
        free(part);
    }
    onc_gpu_leave(switched);
    return result;
}

CUresult onc_gpu_part(onc_gpu_t *gpu, onc_part_t which, const onc_part_class_t *class, void **part)
{
    CUresult result = CUDA_SUCCESS;
    if (atomic_load_explicit(&gpu->parts[which], memory_order_acquire) == NULL) {
        onc_lock(&gpu->lock);
        if (gpu->parts[which] == NULL) {
            result = create_part(gpu, which, class);
        }
        onc_unlock(&gpu->lock);
    }
    *part = gpu->parts[which];
    return result;
}

void onc_gpus_retain(void)
{
    onc_lock(&registry_lock);
    holders++;
    onc_unlock(&registry_lock);
}

void onc_gpus_release(void)
{
    onc_lock(&registry_lock);
    INVARIANT(holders > 0);
    holders--;
    while (holders == 0 && registry != NULL) {
        onc_gpu_t *gpu = registry;
        registry = gpu->next;
        destroy_gpu(gpu);
    }
    onc_unlock(&registry_lock);
}
