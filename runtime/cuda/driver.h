/* The CUDA driver, loaded at run time so that one install serves GPU and CPU nodes. */
#ifndef ONC_RUNTIME_CUDA_DRIVER_H
#define ONC_RUNTIME_CUDA_DRIVER_H

#include "runtime/util/export.h"
#include "runtime/util/symbols.h"

#include <cuda.h>
#include <stdbool.h>

#define ONC_DRIVER_CALLS(X)                                                                        \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceGetPCIBusId)                                                                         \
    X(cuDeviceCanAccessPeer)                                                                       \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxGetFlags)                                                                               \
    X(cuMemGetInfo)                                                                                \
    X(cuFlushGPUDirectRDMAWrites)                                                                  \
    X(cuCtxSynchronize)                                                                            \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuPointerGetAttributes)                                                                      \
    X(cuPointerSetAttribute)                                                                       \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemRetainAllocationHandle)                                                                 \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemRelease)                                                                                \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)                                                                              \
    X(cuMemPoolExportToShareableHandle)                                                            \
    X(cuMemPoolImportFromShareableHandle)                                                          \
    X(cuMemPoolExportPointer)                                                                      \
    X(cuMemPoolImportPointer)                                                                      \
    X(cuMemPoolSetAccess)                                                                          \
    X(cuMemPoolDestroy)                                                                            \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamQuery)                                                                               \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamWriteValue64)                                                                        \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuEventSynchronize)                                                                          \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphUpload)                                                                               \
    X(cuGraphExecKernelNodeSetParams)                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphLaunch)                                                                               \
    X(cuLaunchKernel)

/* cuda.h renames calls to their versioned symbols, and renames these members with them. */
typedef struct {
#define ONC_DECLARE(name) __typeof__(name) *(name);
    ONC_DRIVER_CALLS(ONC_DECLARE)
#undef ONC_DECLARE
    CUresult (*cuCtxSetFlags)(unsigned flags);                      /* NULL before CUDA 12.1 */
    CUresult (*cuFuncGetName)(const char **name, void *function);   /* NULL before CUDA 12.3 */
    CUresult (*cuKernelGetName)(const char **name, void *kernel);   /* the same */
    CUresult (*cuStreamGetGreenCtx)(CUstream stream, void **green); /* NULL before CUDA 12.4 */
    CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
} onc_driver_t;

ONC_EXPORT extern onc_driver_t onc_cuda;

/* `site` is two strings, one after the other: the call, and its place in the source. */
ONC_EXPORT void onc_cuda_note_failure(CUresult result, const char *site);

static inline CUresult onc_cuda_noted(CUresult result, const char *site)
{
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        onc_cuda_note_failure(result, site);
    }
    return result;
}

#define ONC_LINE(line) ONC_QUOTE(line)

/* Makes a driver call. If that fails, onc_cuda_failure can say which call it was, and where. */
#define ONC_CUDA(call, ...)                                                                        \
    onc_cuda_noted(onc_cuda.call(__VA_ARGS__), #call "\0" __FILE__ ":" ONC_LINE(__LINE__))

/* Returns from the function with the result, unless that is success. */
#define ONC_TRY(call)                                                                              \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried != CUDA_SUCCESS) {                                                               \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

/* The first call fills onc_cuda and installs the hooks, but never starts CUDA. False without a
 * usable driver. */
ONC_EXPORT bool onc_driver_load(void);

/* Whether the process has called cuInit. Until then all its memory is host memory. */
ONC_EXPORT bool onc_driver_started(void);

/* True within a cudaLaunchHostFunc callback, where CUDA refuses nearly every call. */
ONC_EXPORT bool onc_driver_forbidden(void);

/* Why onc_driver_load failed, in the dynamic loader's words. */
ONC_EXPORT const char *onc_driver_problem(void);

/* Errors of our own, in codes that only CUDA's graphics calls give. */
#define ONC_ERROR_GARBLED CUDA_ERROR_INVALID_GRAPHICS_CONTEXT
#define ONC_ERROR_NO_HOOKS CUDA_ERROR_NOT_MAPPED_AS_ARRAY

ONC_EXPORT const char *onc_cuda_error_name(CUresult result);

/*
 * The call that last failed so: "cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY at scratch.c:45".
 */
ONC_EXPORT const char *onc_cuda_failure(CUresult result);

#endif
