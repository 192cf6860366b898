/* MPI_Reduce_local, which involves no other rank. */
#include "collectives/core/reduction.h"
#include "collectives/plan/steps.h"

static bool step_await_reduction(operation_t *op)
{
    CUresult result = marker_poll(&op->run.markers[0]);
    if (result != CUDA_SUCCESS) {
        return wait_or_fail(op, "A kernel", result);
    }
    return go_to(op, step_finish);
}

static reason_t find_obstacle(operation_t *op)
{
    reason_t reason = reduction_find(op->call.op, op->call.send.type, &op->reduction);
    if (reason != REASON_NONE) {
        return reason;
    }
    if (op->buffers.on_host || buffers_out_of_range(&op->buffers)) {
        return REASON_HOST_MEMORY;
    }
    if (op->buffers.input.gpu != op->buffers.output.gpu) {
        return REASON_TWO_DEVICES;
    }
    return settings.route == FORCE_STAGED ? REASON_FORCED : REASON_NONE;
}

bool step_reduce_local(operation_t *op)
{
    onc_gpu_t *gpu = op->buffers.output.gpu;
    reason_t reason = find_obstacle(op);
    if (reason != REASON_NONE || gpu == NULL) {
        return stage_or_pass(op, reason, false);
    }
    const uint64_t sources[] = {(uintptr_t)op->call.send.buffer,
                                (uintptr_t)op->call.receive.buffer};
    launcher_t launcher;
    bool switched = onc_gpu_enter(gpu);
    launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, &op->reduction);
    launcher_add(&launcher, FOLD_TOTAL, op->call.send.count * element_extent(op->reduction.element),
                 sources, 2, &sources[1], 1);
    CUresult result = launcher_close(&launcher, 0);
    onc_gpu_leave(switched);
    if (result != CUDA_SUCCESS) {
        return stage_or_pass(op, REASON_NO_KERNELS, false);
    }
    op->run.route = ROUTE_SHARED;
    result = marker_set(&op->run.markers[0], gpu, gpu->streams[ONC_STREAM_KERNELS]);
    return result == CUDA_SUCCESS ? go_to(op, step_await_reduction)
                                  : fail_on_cuda(op, "cuEventRecord", result);
}
