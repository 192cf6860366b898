/*
 * Running an agreed collective on the GPU. If any rank goes through scratch it runs window by
 * window: those ranks fill their scratch, the leaders launch, and those ranks empty it again.
 */
#include "collectives/plan/steps.h"
#include "collectives/shared/shared.h"

static bool step_begin_window(operation_t *op);

static bool is_last_window(const operation_t *op)
{
    return op->run.program.work.window.end >= op->run.all.longest;
}

static bool step_await_bounce(operation_t *op)
{
    CUresult result = marker_poll(&op->run.markers[0]);
    if (result != CUDA_SUCCESS) {
        return wait_or_fail(op, "A kernel", result);
    }
    if (op->run.program.work.window.begin >= op->run.all.longest) {
        return go_to(op, step_finish);
    }
    board_post(&op->channel->board, NULL);
    return go_to(op, step_begin_window);
}

/* Emptying one window and filling the next share a wait, and so a turn on the GPU. */
static bool shift_window(operation_t *op)
{
    window_t *window = &op->run.program.work.window;
    onc_gpu_t *gpu = op->run.gpu;
    CUresult result = bounce(op, true);
    *window = (window_t){window->end, window->end + window_width(op)};
    result = result == CUDA_SUCCESS ? bounce(op, false) : result;
    if (result == CUDA_SUCCESS && uses_own_scratch(op)) {
        result = marker_set(&op->run.markers[0], gpu, gpu->streams[ONC_STREAM_KERNELS]);
    }
    return result == CUDA_SUCCESS ? go_to(op, step_await_bounce)
                                  : fail_on_cuda(op, "Copying through scratch", result);
}

static bool step_end_window(operation_t *op)
{
    op->run.launched = false;
    return runs_in_windows(op) ? shift_window(op) : go_to(op, step_finish);
}

static bool step_await_kernel(operation_t *op)
{
    board_t *board = &op->channel->board;
    if (!board_flag_is_set(board)) {
        sweep_once(op);
        return await_board(op);
    }
    /* With nothing to be kept mapped, members wait for this instead of the flag. */
    if (settings.mapped_limit == 0) {
        if (is_last_window(op)) {
            board_unmap(board);
        }
        board_announce_done(board);
    }
    return go_to(op, step_end_window);
}

bool step_launch_shared(operation_t *op)
{
    board_t *board = &op->channel->board;
    /* The member that abandoned the board has sent a notice, which ends this wait. */
    if (!board_claim(board)) {
        return false;
    }
    op->run.launched = true;
    bool switched = onc_gpu_enter(op->run.gpu);
    CUresult result = shared_enqueue(&op->run.program.work, board->flag_address);
    onc_gpu_leave(switched);
    return result == CUDA_SUCCESS ? go_to(op, step_await_kernel)
                                  : fail_on_cuda(op, "cuLaunchKernel", result);
}

static bool step_await_leader(operation_t *op)
{
    ballot_t unused;
    sweep_once(op);
    return board_watch(&op->channel->board, &unused) == OUTCOME_DONE && go_to(op, step_end_window);
}

/*
 * When one leader aborts NCCL, the others' kernels may end without an error and with wrong data.
 * So nobody returns until every leader has said that it finished.
 */
static bool confirm_window(operation_t *op)
{
    return await_all_ranks(op, step_end_window);
}

static bool step_await_nccl(operation_t *op)
{
    sweep_once(op);
    if (!board_flag_is_set(&op->channel->board)) {
        return await_board(op);
    }
    if (fail_on_nccl(op)) {
        return true;
    }
    board_unclaim(&op->channel->board);
    if (is_last_window(op)) {
        board_unmap(&op->channel->board);
    }
    return confirm_window(op);
}

static bool step_await_enqueue(operation_t *op)
{
    program_t *program = &op->run.program;
    if (op->run.job != NULL) {
        if (!job_is_finished(op->run.job)) {
            return false;
        }
        job_finish(op->run.job, program);
        op->run.job = NULL;
    }
    if (program->nccl_result != ncclSuccess) {
        return fail_with_nccl_error(op, "An NCCL call", program->nccl_result);
    }
    return program->cuda_result == CUDA_SUCCESS
               ? go_to(op, step_await_nccl)
               : fail_on_cuda(op, "Launching a kernel", program->cuda_result);
}

static bool step_launch_nccl(operation_t *op)
{
    if (!board_claim(&op->channel->board)) {
        return false;
    }
    op->run.launched = true;
    op->run.program.flag = op->channel->board.flag_address;
    op->run.program.cancelled = &op->run.cancelled;
    op->run.job = nccl_enqueue(&op->run.program, op->run.nccl);
    return go_to(op, step_await_enqueue);
}

static bool step_begin_window(operation_t *op)
{
    bool nccl = op->run.route == ROUTE_NCCL;
    ballot_t unused;
    if (!leads(op)) {
        sweep_once(op);
        return nccl ? confirm_window(op) : go_to(op, step_await_leader);
    }
    if (runs_in_windows(op) && !board_collect(&op->channel->board, &unused)) {
        return false;
    }
    choose_stream(op);
    return go_to(op, nccl ? step_launch_nccl : step_launch_shared);
}

bool step_first_window(operation_t *op)
{
    op->run.program.work.window = (window_t){0, runs_in_windows(op) ? 0 : UINT64_MAX};
    return runs_in_windows(op) ? after_default_streams(op, shift_window)
                               : go_to(op, step_begin_window);
}
