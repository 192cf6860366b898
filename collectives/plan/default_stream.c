/*
 * Stock Open MPI waits for work on the legacy default stream, and programs rely on that.
 *
 * Asking whether a stream is idle is cheap only after cuCtxSynchronize. Otherwise the driver reads
 * a register of the GPU, which takes over a microsecond and serves one process at a time. A leader
 * is always in that state, so where it can it has its own stream wait, and does not ask.
 */
#include "collectives/plan/engine.h"
#include "collectives/plan/steps.h"

static CUresult mark_if_busy(marker_t *marker, onc_gpu_t *gpu)
{
    bool switched = onc_gpu_enter(gpu);
    CUresult result = onc_cuda.cuStreamQuery(CU_STREAM_LEGACY);
    onc_gpu_leave(switched);
    return result == CUDA_ERROR_NOT_READY ? marker_set(marker, gpu, CU_STREAM_LEGACY) : result;
}

static CUresult make_stream_wait(operation_t *op, onc_gpu_t *gpu)
{
    CUstream stream = gpu->streams[uses_nccl(op) ? ONC_STREAM_NCCL : ONC_STREAM_KERNELS];
    bool switched = onc_gpu_enter(gpu);
    CUresult result = marker_set(&op->run.markers[0], gpu, CU_STREAM_LEGACY);
    if (result == CUDA_SUCCESS) {
        result = onc_cuda.cuStreamWaitEvent(stream, op->run.markers[0].event, 0);
    }
    onc_gpu_leave(switched);
    op->run.stream_waits = true;
    return result;
}

CUresult mark_default_streams(operation_t *op)
{
    onc_gpu_t *input = op->buffers.input.gpu;
    onc_gpu_t *output = op->buffers.output.gpu;
    onc_gpu_t *first = input != NULL ? input : output;
    onc_gpu_t *second = output != first ? output : NULL;
    if (!settings.wait_for_default_stream) {
        return CUDA_SUCCESS;
    }
    /* Only if no other collective can be held up behind that wait. */
    if (second == NULL && op->channel != NULL && engine_runs_alone(op) &&
        op->channel->gpu == first && leads(op)) {
        return make_stream_wait(op, first);
    }
    CUresult result = mark_if_busy(&op->run.markers[0], first);
    return result == CUDA_SUCCESS && second != NULL ? mark_if_busy(&op->run.markers[1], second)
                                                    : result;
}

CUresult poll_default_streams(operation_t *op)
{
    CUresult result = marker_poll(&op->run.markers[0]);
    return result == CUDA_SUCCESS ? marker_poll(&op->run.markers[1]) : result;
}

static bool step_await_default_streams(operation_t *op)
{
    CUresult result = poll_default_streams(op);
    if (result != CUDA_SUCCESS) {
        return result != CUDA_ERROR_NOT_READY &&
               fail_on_cuda(op, "Waiting for the default stream", result);
    }
    return go_to(op, op->run.after_wait);
}

bool after_default_streams(operation_t *op, step_fn then)
{
    op->run.after_wait = then;
    return go_to(op, step_await_default_streams);
}
