/* NCCL, loaded when a communicator first spans several GPUs. */
#ifndef ONC_RUNTIME_CUDA_NCCL_LIBRARY_H
#define ONC_RUNTIME_CUDA_NCCL_LIBRARY_H

#include "runtime/util/export.h"

#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>

#define ONC_NCCL_CALLS(X)                                                                          \
    X(ncclGetVersion)                                                                              \
    X(ncclGetErrorString)                                                                          \
    X(ncclGetUniqueId)                                                                             \
    X(ncclCommInitRankConfig)                                                                      \
    X(ncclCommSplit)                                                                               \
    X(ncclCommGetAsyncError)                                                                       \
    X(ncclCommAbort)                                                                               \
    X(ncclGroupStart)                                                                              \
    X(ncclGroupEnd)                                                                                \
    X(ncclAllReduce)                                                                               \
    X(ncclReduce)                                                                                  \
    X(ncclReduceScatter)                                                                           \
    X(ncclBroadcast)                                                                               \
    X(ncclAllGather)                                                                               \
    X(ncclSend)                                                                                    \
    X(ncclRecv)

typedef struct {
#define ONC_DECLARE(name) __typeof__(name) *(name);
    ONC_NCCL_CALLS(ONC_DECLARE)
#undef ONC_DECLARE
} onc_nccl_t;

ONC_EXPORT extern onc_nccl_t onc_nccl;

/* The program had loaded that library before we did, and so may start it at any time. */
ONC_EXPORT extern atomic_bool onc_nccl_was_loaded;

/* Fills onc_nccl from the library that the first call names. Returns NULL or the loader's error. */
ONC_EXPORT const char *onc_nccl_load(const char *library);

#endif
