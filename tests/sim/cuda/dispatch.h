/* The calls that go through a table of pointers, as all of the real driver's do. */
#ifndef ONC_SIM_CUDA_DISPATCH_H
#define ONC_SIM_CUDA_DISPATCH_H

#include "tests/sim/bridge.h"

#define SIM_DISPATCHED(X)                                                                          \
    X(cuLaunchKernel)                                                                              \
    X(cuGraphLaunch)                                                                               \
    X(cuLaunchHostFunc)                                                                            \
    X(cuStreamSynchronize)                                                                         \
    X(cuCtxSynchronize)                                                                            \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamBeginCapture_v2)                                                                     \
    X(cuStreamEndCapture)                                                                          \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemCreate)                                                                                 \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFree_v2)                                                                                \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemUnmap)                                                                                  \
    X(cuMemFreeHost)                                                                               \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemGetInfo_v2)                                                                             \
    X(cuCtxDestroy_v2)                                                                             \
    X(cuDevicePrimaryCtxReset_v2)                                                                  \
    X(cuDevicePrimaryCtxRelease_v2)                                                                \
    X(cuModuleGetFunction)                                                                         \
    X(cuKernelSetAttribute)

/* Their definitions get another symbol, and dispatch.c defines the usual one. */
#define SIM_RENAME(name) __typeof__(name)(name) __asm__("sim_" #name);
SIM_DISPATCHED(SIM_RENAME)

#endif
