/* The short way, for ranks on one GPU: post, one kernel, one flag, and no messages. */
#include "collectives/core/clock.h"
#include "collectives/plan/steps.h"

/* Above this the kernel outlasts a switch between processes, and more mappings do not pay. */
enum {
    LARGEST_HANDED_OVER = 16 << 20
};

static const uint64_t head_start = 10 * MICROSECOND;

static bool step_follow(operation_t *op);

static bool follow_verdict(operation_t *op)
{
    return follow_choice(op) || after_default_streams(op, step_negotiate);
}

static bool overrule(operation_t *op)
{
    board_unmap(&op->channel->board);
    /* A member that has given up would be missing below. Its notice says for which call. */
    if (board_is_abandoned(&op->channel->board) && op->channel->last_call == 0) {
        return false;
    }
    board_announce(&op->channel->board, &op->run.all);
    return follow_verdict(op);
}

/*
 * Processes take turns on a GPU, and a switch costs ten times a small collective. A rank that is
 * ready well after the others has probably just used the GPU, and so still has it.
 */
static int choose_launcher(const operation_t *op)
{
    board_t *board = &op->channel->board;
    if (settings.handover_us == 0 || op->run.all.longest > LARGEST_HANDED_OVER) {
        return board->leader;
    }
    return board_latecomer(board, (uint64_t)settings.handover_us * MICROSECOND);
}

static bool step_await_readiness(operation_t *op)
{
    board_t *board = &op->channel->board;
    if (!board_is_ready(board)) {
        return await_board(op);
    }
    choose_stream(op);
    int launcher = choose_launcher(op);
    if (launcher == board->self || poll_default_streams(op) != CUDA_SUCCESS) {
        return go_to(op, step_launch_shared);
    }
    board_unmap(board);
    board_hand_over(board, launcher);
    return go_to(op, step_follow);
}

/* The leader checks and maps while the others look at their default streams. */
static bool step_lead(operation_t *op)
{
    if (!board_collect(&op->channel->board, &op->run.all)) {
        return await_board(op);
    }
    if (choose(&op->run.all, 1, &settings).route != ROUTE_SHARED || runs_in_windows(op)) {
        return overrule(op);
    }
    if (!take_offers(op)) {
        ballot_merge(&op->run.all, &op->run.post.ballot);
        return overrule(op);
    }
    return go_to(op, step_await_readiness);
}

static bool step_give_head_start(operation_t *op)
{
    return clock_now() < op->run.head_start_end ? await_board(op) : go_to(op, step_finish);
}

/*
 * A launcher that came late has probably waited for the GPU, as ranks do that each run a kernel
 * between calls. It saves them all a switch if it gets its next kernel in before theirs.
 */
static bool finish_following(operation_t *op)
{
    if (!board_leader_was_late(&op->channel->board)) {
        return go_to(op, step_finish);
    }
    op->run.head_start_end = clock_now() + head_start;
    return go_to(op, step_give_head_start);
}

static bool step_follow(operation_t *op)
{
    switch (board_watch(&op->channel->board, &op->run.all)) {
    case OUTCOME_DONE:
        return finish_following(op);
    case OUTCOME_VERDICT:
        return follow_verdict(op);
    case OUTCOME_LEAD:
        return go_to(op, step_lead);
    default:
        sweep_once(op);
        return await_board(op);
    }
}

static bool step_report_ready(operation_t *op)
{
    board_report_ready(&op->channel->board);
    return go_to(op, leads(op) ? step_lead : step_follow);
}

bool step_post_directly(operation_t *op)
{
    op->run.route = ROUTE_SHARED;
    fill_ballot(op);
    make_offers(op, false);
    board_post(&op->channel->board, &op->run.post);
    return leads(op) ? step_report_ready(op) : after_default_streams(op, step_report_ready);
}
