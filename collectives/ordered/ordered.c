/* The table that libompi_nccl_stream calls, and the way of each call onto its stream. */
#include "collectives/ordered/parts.h"

#include "compat/coll.h"

#include "opal/runtime/opal_progress.h"

static const char *problem_of(CUresult result)
{
    return result != CUDA_SUCCESS ? onc_cuda_failure(result) : NULL;
}

static int fail_unless_null(stream_comm_t *self, const char *problem)
{
    if (problem != NULL) {
        watchdog_fail(self, problem);
    }
    return self->failed ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int prepare_to_block(stream_comm_t *self)
{
    ONC_IN_CONTEXT(self->gpu);
    CUresult result = CUDA_SUCCESS;
    while ((result = ONC_CUDA(cuStreamQuery, self->stream)) == CUDA_ERROR_NOT_READY) {
        opal_progress();
    }
    if (self->way == WAY_KERNELS) {
        control_arrive(self->inboxes.control);
    }
    int error = fail_unless_null(self, problem_of(result));
    return error != MPI_SUCCESS ? error : ENQUEUE_BLOCKS;
}

static bool is_capturing(const stream_comm_t *self)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    ONC_CUDA(cuStreamIsCapturing, self->stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static int put_on_stream(stream_comm_t *self, const ordered_call_t *call)
{
    if (self->why_blocking != NULL && !is_capturing(self)) {
        return prepare_to_block(self);
    }
    if (self->way == WAY_NONE) {
        return refuse(&call->call, MPI_ERR_UNSUPPORTED_OPERATION, self->why_blocking);
    }
    if (self->way == WAY_KERNELS) {
        return fail_unless_null(self, problem_of(by_kernels_enqueue(self, call)));
    }
    int error = by_nccl_check(self, call);
    return error != MPI_SUCCESS ? error : fail_unless_null(self, by_nccl_enqueue(self, call));
}

static int enqueue(stream_comm_t *self, const enqueue_call_t *given)
{
    ordered_call_t call;
    self->watchdog.fatal = compat_errors_end_job(self->comm);
    int error = self->failed ? MPI_ERR_OTHER : arguments_read(self, given, &call);
    if (error != MPI_SUCCESS || call_is_empty(&call.call)) {
        return error;
    }
    if (!onc_gpu_alive(self->gpu)) {
        return refuse(&call.call, MPI_ERR_COMM,
                      "the stream's context is gone; make a new stream communicator");
    }
    bool switched = onc_gpu_enter_to_launch(self->gpu);
    error = put_on_stream(self, &call);
    onc_gpu_leave(switched);
    return error;
}

ONC_EXPORT const stream_plugin_t onc_stream_plugin_1 = {stream_comm_open, stream_comm_close,
                                                        enqueue};
