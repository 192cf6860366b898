/* The rank's GPU. The driver is loaded on demand, so that a host-only job never sees it. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include <cuda.h>
#include <stdbool.h>

#define BENCH_DRIVER_CALLS(X)                                                                      \
    X(cuCtxSynchronize)                                                                            \
    X(cuCtxSetCurrent)                                                                             \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuGetErrorName)                                                                              \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphLaunch)                                                                               \
    X(cuInit)                                                                                      \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemAllocHost)                                                                              \
    X(cuMemAllocManaged)                                                                           \
    X(cuMemCreate)                                                                                 \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemMap)                                                                                    \
    X(cuMemSetAccess)                                                                              \
    X(cuMemcpy)                                                                                    \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)

/* Both expand their argument first, so they follow cuda.h's renaming to versioned symbols. */
#define FUNCTION_POINTER(name) __typeof__(name) *(name);
#define SYMBOL_NAME(name) QUOTED(name)
#define QUOTED(text) #text

typedef struct {
    BENCH_DRIVER_CALLS(FUNCTION_POINTER)
} driver_t;

typedef struct {
    CUdevice device;
    char name[128];
    int count;
    int multiprocessors;
    int tenants;    /* ranks on this physical GPU */
    bool simulated; /* then none of our kernels can run */
    CUstream stream;
} gpu_t;

extern driver_t driver;
extern gpu_t gpu;

#define CUDA(name, ...) gpu_check(driver.name(__VA_ARGS__), #name)
void gpu_check(CUresult result, const char *call);

void *open_library(const char *name);
void *find_symbol(void *library, const char *name);

/* Fills in the GPUs' name and count, and makes no context. */
void gpu_discover(void);

/* Takes this rank's GPU. Where the node has too few, one GPU poses as several hosts. */
void gpu_start(void);

/* Ends the preparation of a round, as most programs do before they call MPI. */
void gpu_settle(void);

CUfunction gpu_kernel(const char *name);
void gpu_launch(CUfunction kernel, size_t blocks, CUstream stream, void **arguments);

/* Runs a grid-stride kernel over `items` on the default stream, and waits for it. */
void gpu_run(CUfunction kernel, size_t items, void **arguments);

/* Queues a kernel of one block that runs for so long. */
void gpu_keep_busy(CUstream stream, unsigned microseconds, size_t blocks);

/* Copies between any two kinds of memory, and waits for it. */
void gpu_copy(void *to, const void *from, size_t bytes);

#endif
