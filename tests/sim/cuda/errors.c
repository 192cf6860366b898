/* Names of the errors that the simulator returns, and of those worth injecting. */
#include "tests/sim/cuda/core.h"

/* clang-format off */
#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE) X(OUT_OF_MEMORY) X(NOT_INITIALIZED) X(DEINITIALIZED) X(STUB_LIBRARY)          \
    X(DEVICE_UNAVAILABLE) X(NO_DEVICE) X(INVALID_DEVICE) X(INVALID_IMAGE) X(INVALID_CONTEXT)       \
    X(MAP_FAILED) X(ALREADY_MAPPED) X(NO_BINARY_FOR_GPU) X(ECC_UNCORRECTABLE)                      \
    X(PEER_ACCESS_UNSUPPORTED) X(UNSUPPORTED_PTX_VERSION) X(OPERATING_SYSTEM) X(INVALID_HANDLE)    \
    X(NOT_FOUND) X(NOT_READY) X(ILLEGAL_ADDRESS) X(PEER_ACCESS_NOT_ENABLED)                        \
    X(CONTEXT_IS_DESTROYED) X(HOST_MEMORY_ALREADY_REGISTERED) X(HOST_MEMORY_NOT_REGISTERED)        \
    X(MISALIGNED_ADDRESS) X(LAUNCH_FAILED) X(NOT_PERMITTED) X(NOT_SUPPORTED)                       \
    X(STREAM_CAPTURE_UNSUPPORTED) X(STREAM_CAPTURE_INVALIDATED) X(STREAM_CAPTURE_IMPLICIT)         \
    X(SYSTEM_DRIVER_MISMATCH) X(UNKNOWN)
/* clang-format on */

static const char *name_of(CUresult error)
{
    switch (error) {
    case CUDA_SUCCESS:
        return "CUDA_SUCCESS";
#define NAME(suffix)                                                                               \
    case CUDA_ERROR_##suffix:                                                                      \
        return "CUDA_ERROR_" #suffix;
        ERRORS(NAME)
    default:
        return NULL;
    }
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = name_of(error);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}
