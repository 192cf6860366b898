#include "runtime/cuda/streams.h"

#include "runtime/cuda/settings.h"

#include <stdlib.h>

static bool is_for_nccl(onc_stream_t stream)
{
    return stream >= ONC_STREAM_SCOUTS && stream <= ONC_STREAM_NCCL_ORDERED;
}

/*
 * At the usual priority, a kernel starts only once every block of an earlier one has. NCCL's keep
 * that priority, since they hold multiprocessors while they wait for other GPUs.
 */
static CUresult create_stream(onc_gpu_t *gpu, onc_stream_t stream)
{
    const int highest_priority = -100; /* CUDA takes the nearest that the device has */
    bool ordered = onc_stream_is_ordered(stream) && onc_cuda_settings.wait_for != ONC_WAIT_FOR_NONE;
    CUstream made = NULL;
    ONC_TRY(ONC_CUDA(cuStreamCreateWithPriority, &made,
                     ordered ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING,
                     is_for_nccl(stream) ? 0 : highest_priority));
    gpu->streams[stream] = made;
    gpu->own_streams |= 1U << stream;
    return CUDA_SUCCESS;
}

CUresult streams_create(onc_gpu_t *gpu)
{
    CUstream stand_ins[] = {[false] = CU_STREAM_LEGACY, [true] = CU_STREAM_LEGACY};
    for (onc_stream_t stream = 0; stream < ONC_STREAM_COUNT; stream++) {
        if (is_for_nccl(stream)) {
            continue;
        }
        CUstream *of_its_kind = &stand_ins[onc_stream_is_ordered(stream)];
        CUresult result = create_stream(gpu, stream);
        if (result == CUDA_SUCCESS) {
            *of_its_kind = gpu->streams[stream];
        } else if (result == CUDA_ERROR_OUT_OF_MEMORY) {
            gpu->streams[stream] = *of_its_kind;
        } else {
            return result;
        }
    }
    return CUDA_SUCCESS;
}

void streams_destroy(onc_gpu_t *gpu)
{
    for (onc_stream_t stream = 0; stream < ONC_STREAM_COUNT; stream++) {
        if (onc_stream_exists(gpu, stream)) {
            ONC_CUDA(cuStreamDestroy, gpu->streams[stream]);
        }
    }
}

CUresult onc_streams_create_for_nccl(onc_gpu_t *gpu)
{
    if (onc_stream_exists(gpu, ONC_STREAM_NCCL_ORDERED)) {
        return CUDA_SUCCESS;
    }
    ONC_IN_CONTEXT(gpu);
    ONC_LOCKED(&gpu->lock);
    for (onc_stream_t stream = ONC_STREAM_SCOUTS; stream <= ONC_STREAM_NCCL_ORDERED; stream++) {
        ONC_TRY(onc_stream_exists(gpu, stream) ? CUDA_SUCCESS : create_stream(gpu, stream));
    }
    return CUDA_SUCCESS;
}

/* cuMemset would launch a kernel, which another process's could keep out under MPS. */
CUresult onc_gpu_fill(const onc_gpu_t *gpu, CUdeviceptr address, const void *data, size_t bytes)
{
    CUstream stream = gpu->streams[ONC_STREAM_SETUP];
    void *zeros = data == NULL ? calloc(1, bytes) : NULL;
    if (data == NULL && zeros == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUresult result =
        ONC_CUDA(cuMemcpyAsync, address, (CUdeviceptr)(data != NULL ? data : zeros), bytes, stream);
    result = result == CUDA_SUCCESS ? ONC_CUDA(cuStreamSynchronize, stream) : result;
    free(zeros);
    return result;
}
