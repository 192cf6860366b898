/* Contexts, each thread's stack of them, and NCCL's hold on the primary one. */
#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/memory.h"
#include "tests/sim/cuda/queue.h"

enum {
    STACK_DEPTH = 64
};

static struct CUctx_st primaries[MAX_DEVICES];
static CUcontext created; /* never freed: a destroyed one lends its handle to the next */
static uint32_t last_serial;
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

static CUcontext top(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

CUcontext sim_current_green(void)
{
    return top() && top()->shares ? top() : NULL;
}

CUcontext sim_current(void)
{
    return sim_current_green() ? top()->shares : top();
}

CUresult sim_context_state(CUcontext context)
{
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    return context->active ? context->sticky : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static void activate(CUcontext context, CUdevice device)
{
    context->device = device;
    context->serial = ++last_serial;
    context->flags = 0;
    context->sticky = CUDA_SUCCESS;
    context->active = true;
    onc_sim_count(SIM_CONTEXTS_CREATED, 1);
    onc_sim_count(SIM_LIVE_CONTEXTS, 1);
}

static void destroy(CUcontext context)
{
    if (!context->active) {
        return;
    }
    context->sticky = CUDA_ERROR_CONTEXT_IS_DESTROYED; /* drops the work that has not begun */
    sim_wait_for_context(context);
    sim_objects_destroy(context);
    sim_regions_destroy(context);
    context->active = false;
    onc_sim_count(SIM_LIVE_CONTEXTS, -1);
}

static void check_handle(CUcontext context)
{
    if (!context->primary && !context->active) {
        onc_sim_abort("use of a destroyed context");
    }
}

static CUresult push(CUcontext context)
{
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    check_handle(context);
    if (depth == STACK_DEPTH) {
        onc_sim_abort("%d contexts were pushed and not popped", depth);
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult set_current(CUcontext context)
{
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

static CUcontext activate_primary(CUdevice device)
{
    CUcontext context = &primaries[device];
    context->primary = true;
    if (!context->active) {
        activate(context, device);
    }
    return context;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_ALLOCATING(NEEDS_INIT);
    TRY(sim_check_device(device));
    *context = activate_primary(device);
    (*context)->retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER(NEEDS_INIT);
    TRY(sim_check_device(device));
    REQUIRE(primaries[device].retains > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--primaries[device].retains == 0) {
        destroy(&primaries[device]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    ENTER(NEEDS_INIT);
    TRY(sim_check_device(device));
    destroy(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER(NEEDS_INIT);
    TRY(sim_check_device(device));
    *flags = 0;
    *active = primaries[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *result, CUctxCreateParams *parameters, unsigned flags,
                     CUdevice device)
{
    (void)parameters, (void)flags;
    ENTER_ALLOCATING(NEEDS_INIT);
    TRY(sim_check_device(device));
    CUcontext context = created;
    while (context && context->active) {
        context = context->next;
    }
    if (!context) {
        context = onc_sim_calloc(sizeof *context);
        context->next = created;
        created = context;
    }
    activate(context, device);
    *result = context;
    return push(context);
}

CUresult cuCtxDestroy(CUcontext context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context && !context->primary, CUDA_ERROR_INVALID_CONTEXT);
    check_handle(context);
    destroy(context);
    depth -= sim_current() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(NEEDS_INIT);
    *context = top();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(NEEDS_INIT);
    return set_current(context);
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER(NEEDS_INIT);
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (context) {
        *context = top();
    }
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(sim_current()->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    *device = sim_current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER(NEEDS_INIT);
    context = context ? context : top();
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    *id = context->serial;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    ENTER(NEEDS_CONTEXT);
    *flags = sim_current()->flags;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12010
CUresult cuCtxSetFlags(unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    TRY(sim_wait_exclusively(sim_current()));
    sim_current()->flags = flags;
    return CUDA_SUCCESS;
}
#endif

/* No network card writes here, so there is only the call to count. */
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALUE(target == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX &&
                  scope == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    TRY(sim_capture_check_context(sim_current()));
    return sim_wait_for_context(sim_current());
}

CUresult onc_sim_lease(sim_lease_t *lease, size_t bytes)
{
    LOCK(NEEDS_NOTHING);
    TRY(sim_start());
    const CUdevice device = depth > 0 ? sim_current()->device : 0;
    CUcontext context = activate_primary(device);
    context->retains += context->retains == 0; /* NCCL's CUDA runtime never lets go */
    TRY(sim_wait_exclusively(context));        /* NCCL loads its kernels */
    *lease = (sim_lease_t){context, context->serial, device, sim_device_uuid(device), 0};
    return sim_allocate(REGION_DEVICE, context, bytes, &lease->memory);
}

static void check_lease(const sim_lease_t *lease)
{
    if (!lease->context->active || lease->context->serial != lease->context_serial) {
        onc_sim_abort("use of an NCCL communicator whose context was destroyed");
    }
}

CUresult onc_sim_lease_end(const sim_lease_t *lease)
{
    LOCK(NEEDS_INIT);
    check_lease(lease);
    sim_wait_exclusively(lease->context); /* as any free does */
    check_lease(lease);
    sim_region_destroy(sim_region_at(lease->memory));
    return CUDA_SUCCESS;
}

CUresult onc_sim_lease_use(const sim_lease_t *lease, CUstream handle)
{
    LOCK(NEEDS_INIT);
    check_lease(lease);
    TRY(set_current(lease->context));
    stream_t stream;
    TRY(sim_stream(handle, lease->context, &stream));
    REQUIRE(stream.context == lease->context, CUDA_ERROR_INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult onc_sim_enqueue_serial(const sim_lease_t *lease, CUstream handle, sim_task_t task)
{
    LOCK(NEEDS_INIT);
    check_lease(lease);
    work_t work = {.task = task, .serial = true};
    TRY(sim_stream(handle, lease->context, &work.stream));
    sim_enqueue(work);
    return CUDA_SUCCESS;
}

bool onc_sim_cancelled(CUcontext context)
{
    pthread_mutex_lock(&sim_lock);
    const bool cancelled = context->sticky != CUDA_SUCCESS;
    pthread_mutex_unlock(&sim_lock);
    return cancelled;
}
