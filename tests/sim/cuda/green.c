/*
 * Green contexts. One shares its device's primary context, which owns what is allocated in it. It
 * has a default stream of its own, and no stream of either context waits for that by itself.
 */
#include "tests/sim/cuda/queue.h"

#if CUDA_VERSION >= 12040
CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    ENTER(NEEDS_INIT);
    TRY(sim_check_device(device));
    *resource = (CUdevResource){.type = type};
    return CUDA_SUCCESS;
}

/* Multiprocessors are not divided. */
CUresult cuDevSmResourceSplitByCount(CUdevResource *parts, unsigned *count,
                                     const CUdevResource *whole, CUdevResource *rest,
                                     unsigned flags, unsigned least)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(*count > 0 && flags == 0 && least > 0);
    *count = 1;
    *parts = *rest = *whole;
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources,
                                   unsigned count)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALUE(count == 1);
    *description = (CUdevResourceDesc)resources;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice device,
                          unsigned flags)
{
    CUcontext primary;
    TRY(cuDevicePrimaryCtxRetain(&primary, device));
    ENTER_ALLOCATING(NEEDS_INIT);
    REQUIRE_VALUE(description && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    static CUcontext all; /* never freed, to catch later use */
    CUcontext context = onc_sim_calloc(sizeof *context);
    *context = (struct CUctx_st){.next = all, .device = device, .active = true, .shares = primary};
    all = context;
    *green = (CUgreenCtx)context;
    return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
    ENTER(NEEDS_INIT);
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

static CUresult end(CUcontext green)
{
    LOCK(NEEDS_INIT);
    sim_wait((work_t){.stream = {green->shares, (CUstream)green, false}});
    green->active = false;
    return CUDA_SUCCESS;
}

/* Streams that were made in it stay behind, and destroying one then corrupts the heap. */
CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
    TRY(end((CUcontext)green));
    return cuDevicePrimaryCtxRelease(((CUcontext)green)->device);
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx *green)
{
    ENTER(NEEDS_CONTEXT);
    const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    *green =
        (CUgreenCtx)(is_default ? sim_current_green() : sim_object(stream, OBJECT_STREAM)->green);
    REQUIRE(!*green || ((CUcontext)*green)->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}
#endif
