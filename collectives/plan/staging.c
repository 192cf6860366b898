/* Running a call in the modules below: as it is, or on host mirrors of its device buffers. */
#include "collectives/plan/steps.h"

#include <sys/param.h>

static stage_t *stage_of(operation_t *op, size_t chunk)
{
    return &op->stages[chunk % STAGES_IN_FLIGHT];
}

static call_t chunk_of(const operation_t *op, size_t chunk)
{
    call_t part = op->call;
    if (op->run.chunks > 1) {
        size_t first = chunk * op->run.chunk;
        size_t offset = first * (size_t)type_extent(part.send.type);
        part.send.count = part.receive.count = MIN(op->run.chunk, part.send.count - first);
        side_t *sides[] = {&part.send, &part.receive};
        for (int i = 0; i < 2; i++) {
            sides[i]->buffer = (void *)((uintptr_t)sides[i]->buffer + (sides[i]->blocks * offset));
        }
    }
    return part;
}

bool fail_to_copy(operation_t *op, CUresult result)
{
    return wait_or_fail(op, "Copying through the host", result);
}

/* A call that is staged only for its size would have launched kernels otherwise too. */
static bool may_copy_by_kernel(const operation_t *op)
{
    const residence_t *input = &op->buffers.input.residence;
    const residence_t *output = &op->buffers.output.residence;
    return op->run.reason == REASON_SMALL && op->channel->team.member_count == 1 &&
           !(input->memory == MEMORY_DEVICE && input->pointer.managed) &&
           !(output->memory == MEMORY_DEVICE && output->pointer.managed);
}

bool start_download(operation_t *op, size_t chunk)
{
    stage_t *stage = stage_of(op, chunk);
    if (op->lower_persistent == NULL) {
        onc_gpu_t *input = op->buffers.input.gpu;
        onc_gpu_t *output = op->buffers.output.gpu;
        call_t part = chunk_of(op, chunk);
        stage_close(stage);
        int error = stage_open(stage, &part, part.in_place ? NULL : input,
                               part.in_place && output == NULL ? input : output);
        if (error != MPI_SUCCESS) {
            return fail(op, "Making room on the host",
                        error == MPI_ERR_COUNT ? "the blocks' counts add up to over 2^31"
                                               : "out of host memory");
        }
    }
    stage->may_use_kernel = may_copy_by_kernel(op);
    CUresult result = stage_download(stage);
    return result != CUDA_SUCCESS && fail_to_copy(op, result);
}

static bool step_await_uploads(operation_t *op)
{
    for (int i = 0; i < STAGES_IN_FLIGHT; i++) {
        CUresult result = op->stages[i].open ? stage_poll(&op->stages[i]) : CUDA_SUCCESS;
        if (result != CUDA_SUCCESS) {
            return fail_to_copy(op, result);
        }
    }
    return go_to(op, step_finish);
}

static bool step_await_host(operation_t *op)
{
    if (op->run.lower_request != NULL) {
        if (!REQUEST_COMPLETE(op->run.lower_request)) {
            return false;
        }
        op->run.error = ompi_request_wait(&op->run.lower_request, MPI_STATUS_IGNORE);
        op->run.lower_request = NULL;
    }
    if (op->run.error != MPI_SUCCESS) {
        return go_to(op, step_finish);
    }
    CUresult result = stage_upload(stage_of(op, op->run.chunks_done++));
    if (result != CUDA_SUCCESS) {
        return fail_to_copy(op, result);
    }
    return go_to(op, op->run.chunks_done < op->run.chunks ? step_run_on_host : step_await_uploads);
}

static int start_lower_persistent(operation_t *op, const call_t *call)
{
    int error = MPI_SUCCESS;
    if (op->lower_persistent == NULL) {
        error = call_lower(call, &op->lower_persistent);
    }
    /* A request with nothing to do has no start function. */
    if (error == MPI_SUCCESS && op->lower_persistent->req_type != OMPI_REQUEST_NOOP) {
        op->run.lower_request = op->lower_persistent;
        error = op->lower_persistent->req_start(1, &op->run.lower_request);
    }
    return error;
}

/* While the host works on one chunk, the next comes down and the last goes up. */
bool step_run_on_host(operation_t *op)
{
    size_t chunk = op->run.chunks_done;
    stage_t *stage = stage_of(op, chunk);
    stage_t *next = stage_of(op, chunk + 1);
    CUresult result = stage_poll(stage);
    result = result == CUDA_SUCCESS && next->open ? stage_poll(next) : result;
    if (result != CUDA_SUCCESS) {
        return fail_to_copy(op, result);
    }
    if (chunk + 1 < op->run.chunks && start_download(op, chunk + 1)) {
        return true;
    }
    stage_spread(stage);
    /* Blocking calls come back through us; nonblocking ones are matched by the order of starts. */
    if (op->call.form == FORM_BLOCKING) {
        release_channel(op);
    }
    op->run.error = op->call.form == FORM_PERSISTENT
                        ? start_lower_persistent(op, &stage->host_call)
                        : call_lower(&stage->host_call, &op->run.lower_request);
    release_channel(op);
    return go_to(op, op->run.error == MPI_SUCCESS ? step_await_host : step_finish);
}

/* Every rank must cut a call alike, and one with host buffers does not cut it at all. */
void divide_into_chunks(operation_t *op, bool agreed)
{
    const call_t *call = &op->call;
    const pattern_t *pattern = &patterns[call->kind];
    op->run.chunks = 1;
    if (agreed && (op->run.all.flags & BALLOT_HOST) == 0 && call->form == FORM_BLOCKING &&
        pattern->reduces && !pattern->scatters_result && !range_differs(op->run.all.settings)) {
        op->run.chunk = MAX(1, settings.staged_chunk / call->send.type->super.size);
        op->run.chunks = howmany(call->send.count, op->run.chunk);
    }
}
