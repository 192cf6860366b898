/*
 * Stock Open MPI waits for work on the legacy default stream, and programs rely on that.
 *
 * Asking whether a stream is idle is cheap only after cuCtxSynchronize. Otherwise the driver reads
 * a register of the GPU, which takes over a microsecond and serves one process at a time. A leader
 * is always in that state, so where it can it has its own stream wait, and does not ask.
 */
#include "collectives/plan/engine.h"
#include "collectives/plan/steps.h"

enum {
    LARGEST_SHORT_KERNEL = 1 << 20,
    POLLS_IN_A_START = 48 /* about two microseconds */
};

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
    op->run.default_stream = DEFAULT_STREAM_ON_GPU;
    return result;
}

static CUresult mark_now(operation_t *op)
{
    onc_gpu_t *input = op->buffers.input.gpu;
    onc_gpu_t *output = op->buffers.output.gpu;
    CUresult result = input != NULL ? mark_if_busy(&op->run.markers[0], input) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS && output != NULL && output != input) {
        result = mark_if_busy(&op->run.markers[1], output);
    }
    return result;
}

static bool stays_on_channel_gpu(const operation_t *op)
{
    const onc_gpu_t *input = op->buffers.input.gpu;
    const onc_gpu_t *output = op->buffers.output.gpu;
    return op->channel != NULL && (input == NULL || input == op->channel->gpu) &&
           (output == NULL || output == op->channel->gpu);
}

/* Later work on the default stream waits for such a launch, so a request's kernel must be short. */
static bool may_launch_in_this_call(const operation_t *op)
{
    return op->call.form == FORM_BLOCKING ||
           (op->channel->on_one_gpu && !patterns[op->call.kind].uneven &&
            op->call.common_bytes <= LARGEST_SHORT_KERNEL);
}

CUresult mark_default_streams(operation_t *op)
{
    if (!settings.wait_for_default_stream) {
        return CUDA_SUCCESS;
    }
    /* An earlier collective must not be held up behind a stream that waits for this one. */
    if (!engine_is_idle() || !stays_on_channel_gpu(op)) {
        return mark_now(op);
    }
    /* Others get to hear from this rank first. It must still be before the call returns. */
    if (leads(op) ? may_launch_in_this_call(op) : op->channel->on_one_gpu) {
        op->run.default_stream = DEFAULT_STREAM_UNMARKED;
        return CUDA_SUCCESS;
    }
    return leads(op) ? make_stream_wait(op, op->channel->gpu) : mark_now(op);
}

/* For a launch. A stream that follows the default stream by itself is cheaper than any marker. */
void choose_stream(operation_t *op)
{
    if (op->run.default_stream == DEFAULT_STREAM_UNMARKED) {
        op->run.program.work.stream = uses_nccl(op) ? ONC_STREAM_NCCL_ORDERED : ONC_STREAM_MEMCPY;
    }
}

CUresult poll_default_streams(operation_t *op)
{
    CUresult result = CUDA_SUCCESS;
    if (op->run.default_stream == DEFAULT_STREAM_UNMARKED) {
        result = mark_now(op);
        op->run.default_stream = DEFAULT_STREAM_ON_HOST;
    }
    result = result == CUDA_SUCCESS ? marker_poll(&op->run.markers[0]) : result;
    return result == CUDA_SUCCESS ? marker_poll(&op->run.markers[1]) : result;
}

static bool step_await_default_streams(operation_t *op)
{
    CUresult result = poll_default_streams(op);
    if (result != CUDA_SUCCESS) {
        return wait_or_fail(op, "Waiting for the default stream", result);
    }
    return go_to(op, op->run.after_wait);
}

bool after_default_streams(operation_t *op, step_fn then)
{
    op->run.after_wait = then;
    return go_to(op, step_await_default_streams);
}

static bool has_yet_to_mark(const operation_t *op)
{
    return op->run.step != NULL && op->run.default_stream == DEFAULT_STREAM_UNMARKED &&
           op->run.awaits_board && !op->run.launched;
}

/* Ranks that start together are ready sooner than the leader could mark its stream. */
bool operation_advance_in_start(operation_t *op)
{
    operation_advance(op);
    for (int polls = 0; polls < POLLS_IN_A_START && has_yet_to_mark(op); polls++) {
        operation_advance(op);
    }
    CUresult result = has_yet_to_mark(op) ? make_stream_wait(op, op->run.gpu) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS) {
        fail_on_cuda(op, "Waiting for the default stream", result);
    }
    return op->run.step == NULL;
}
