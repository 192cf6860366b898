#include "runtime/observe/cuda_use.h"

#include "runtime/cuda/driver.h"
#include "runtime/util/history.h"

/* The plug-ins make no context, and nor does a program that only counts the GPUs. */
static bool has_context(void)
{
    CUcontext current = NULL;
    int devices = 0;
    if (!onc_driver_started() || ONC_CUDA(cuCtxGetCurrent, &current) != CUDA_SUCCESS)
        return false;
    if (current)
        return true;
    ONC_CUDA(cuDeviceGetCount, &devices);
    for (int device = 0; device < devices; device++) {
        unsigned flags = 0;
        int active = 0;
        ONC_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active);
        if (active)
            return true;
    }
    return false;
}

/* An allocation gives away a context that came and went between two of these questions. */
bool application_has_used_cuda(void)
{
    static atomic_bool has_used;
    if (!has_used && (onc_history.has_allocated || has_context()))
        has_used = true;
    return has_used;
}
