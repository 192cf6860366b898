/* Ending a collective with an error, without leaving a rank waiting or a kernel writing. */
#include "collectives/core/clock.h"
#include "collectives/core/messages.h"
#include "collectives/plan/steps.h"

#include <inttypes.h>

static bool is_running(onc_gpu_t *gpu, onc_stream_t stream)
{
    return stream_state(gpu, stream) == CUDA_ERROR_NOT_READY;
}

static bool step_await_quiet(operation_t *op)
{
    board_t *board = &op->channel->board;
    if ((uses_own_scratch(op) && is_running(op->run.gpu, ONC_STREAM_KERNELS)) ||
        (op->run.launched && is_running(op->run.gpu, op->run.program.work.stream))) {
        return false;
    }
    if (board->complete) {
        board_unclaim(board);
    }
    return (!board->complete || board_is_quiet(board)) && go_to(op, step_finish);
}

/* Aborting is unsafe during another call. A job that does not end is connecting, and needs it. */
static bool step_abort_nccl(operation_t *op)
{
    if (op->run.job != NULL && !job_is_finished(op->run.job) &&
        clock_now() < op->run.job_deadline) {
        return false;
    }
    /* Other leaders may have launched even if this one has not, which spoils the communicator. */
    if (op->run.nccl != NULL && op->run.claim.held) {
        nccl_comm_drop(op->run.nccl);
    }
    if (op->run.job != NULL) {
        job_finish(op->run.job, &op->run.program);
    }
    return go_to(op, step_await_quiet);
}

bool abandon(operation_t *op)
{
    op->run.error = MPI_ERR_OTHER;
    op->run.watched = false;
    give_up_vote(op);
    if (op->channel->board.seated) {
        board_abandon(&op->channel->board);
    }
    if (op->run.start_job != NULL) {
        job_abandon(op->run.start_job);
    }
    op->run.cancelled = true;
    op->run.job_deadline = clock_now() + SECOND;
    return go_to(op, step_abort_nccl);
}

static bool has_lost_gpu(const operation_t *op)
{
    return op->buffers.on_device && context_fault(buffers_gpu(&op->buffers)) != CUDA_SUCCESS;
}

bool fail(operation_t *op, const char *doing, const char *problem)
{
    say("failure", kind_name(op->call.kind), communicator_name(op), doing,
        ompi_comm_rank(op->call.comm), onc_hostname(), problem);
    if (op->run.number == 0) {
        return finish_with(op, MPI_ERR_OTHER);
    }
    channel_announce_failure(op->channel, op->run.number, has_lost_gpu(op));
    return abandon(op);
}

bool fail_on_cuda(operation_t *op, const char *doing, CUresult result)
{
    return fail(op, doing, onc_cuda_error_name(result));
}

bool wait_or_fail(operation_t *op, const char *doing, CUresult result)
{
    return result != CUDA_ERROR_NOT_READY && fail_on_cuda(op, doing, result);
}

bool fail_on_kernel(operation_t *op)
{
    CUresult fault = context_fault(op->run.gpu);
    return fault != CUDA_SUCCESS && fail_on_cuda(op, "A kernel", fault);
}

/* NCCL does not say which CUDA error it met, but one from a kernel stays with the context. */
bool fail_with_nccl_error(operation_t *op, const char *doing, ncclResult_t result)
{
    return fail_on_kernel(op) || fail(op, doing, onc_nccl.ncclGetErrorString(result));
}

bool fail_on_nccl(operation_t *op)
{
    ncclResult_t state = ncclSuccess;
    onc_nccl.ncclCommGetAsyncError(op->run.nccl->handle, &state);
    return state != ncclSuccess && state != ncclInProgress &&
           fail_with_nccl_error(op, "NCCL", state);
}

static void describe_disagreement(const ballot_t *all, fault_t fault, char *text, size_t size)
{
    uint64_t least = range_least(all->signature);
    uint64_t most = all->signature.most;
    if (fault == FAULT_COLLECTIVE) {
        (void)snprintf(text, size, "the collective: some called %s and some %s",
                       kind_name(signature_kind(least)), kind_name(signature_kind(most)));
    } else if (fault == FAULT_ROOT) {
        (void)snprintf(text, size, "the root: some gave %d and some %d", signature_root(least),
                       signature_root(most));
    } else if (fault == FAULT_OP) {
        (void)snprintf(text, size, "the op or the type to reduce");
    } else if (range_differs(all->bytes)) {
        (void)snprintf(text, size, "the size: some gave %" PRIu64 " bytes and some %" PRIu64,
                       range_least(all->bytes), all->bytes.most);
    } else {
        (void)snprintf(text, size, "the size of a block that one sends to another");
    }
}

bool reject(operation_t *op, fault_t fault)
{
    static const int errors[] = {[FAULT_COLLECTIVE] = MPI_ERR_OTHER,
                                 [FAULT_ROOT] = MPI_ERR_ROOT,
                                 [FAULT_OP] = MPI_ERR_OP,
                                 [FAULT_SIZE] = MPI_ERR_COUNT,
                                 [FAULT_RANGE] = MPI_ERR_BUFFER};
    int rank = ompi_comm_rank(op->call.comm);
    if (fault == FAULT_RANGE && buffers_out_of_range(&op->buffers)) {
        bool sending = op->buffers.input.residence.out_of_range;
        const buffer_t *buffer = sending ? &op->buffers.input : &op->buffers.output;
        say("out of range", kind_name(op->call.kind), communicator_name(op),
            sending ? "send" : "receive", rank, side_bytes(&buffer->side), buffer->side.buffer,
            buffer->residence.pointer.size, (void *)buffer->residence.pointer.base);
    } else if (fault != FAULT_RANGE && rank == 0) {
        char text[160];
        describe_disagreement(&op->run.all, fault, text, sizeof text);
        say("disagreement", kind_name(op->call.kind), communicator_name(op), text);
    }
    return finish_with(op, errors[fault]);
}

/* An earlier call failed on a rank, which will not join this one but stage it. */
bool withdraw(operation_t *op)
{
    give_up_vote(op);
    return stage_or_pass(op, REASON_BROKEN, false);
}
