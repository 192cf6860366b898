/* The short way, for ranks on one GPU: post, one kernel, one flag, and no messages. */
#include "collectives/core/clock.h"
#include "collectives/plan/steps.h"

/* Above this the kernel outlasts a switch between processes, and more mappings do not pay. */
enum {
    LARGEST_HANDED_OVER = 16 << 20
};

static bool step_follow(operation_t *op);

static bool follow_verdict(operation_t *op)
{
    return follow_choice(op) || go_to(op, step_negotiate);
}

static bool overrule(operation_t *op)
{
    board_unmap(&op->channel->board);
    board_announce(&op->channel->board, &op->run.all);
    return follow_verdict(op);
}

static bool step_take_offers(operation_t *op)
{
    if (!take_offers(op)) {
        ballot_merge(&op->run.all, &op->run.post.ballot);
        return overrule(op);
    }
    return go_to(op, step_launch_shared);
}

/*
 * Processes take turns on a GPU, and a switch costs ten times a small collective. A rank that
 * arrives well after the others has probably just used the GPU, and so still has it.
 */
static int choose_launcher(const operation_t *op)
{
    const board_t *board = &op->channel->board;
    if (settings.handover_us == 0 || op->run.all.longest > LARGEST_HANDED_OVER) {
        return board->leader;
    }
    return board_latecomer(board, (uint64_t)settings.handover_us * MICROSECOND);
}

static bool step_lead(operation_t *op)
{
    board_t *board = &op->channel->board;
    if (!board_collect(board, &op->run.all)) {
        return await_board(op);
    }
    if (choose(&op->run.all, 1, &settings).route != ROUTE_SHARED ||
        (op->run.all.flags & BALLOT_SCRATCH) != 0) {
        return overrule(op);
    }
    int launcher = choose_launcher(op);
    if (launcher != board->self && poll_default_streams(op) == CUDA_SUCCESS) {
        board_hand_over(board, launcher);
        return go_to(op, step_follow);
    }
    return go_to(op, step_take_offers);
}

static bool step_follow(operation_t *op)
{
    switch (board_watch(&op->channel->board, &op->run.all)) {
    case OUTCOME_DONE:
        return go_to(op, step_finish);
    case OUTCOME_VERDICT:
        return follow_verdict(op);
    case OUTCOME_LEAD:
        return go_to(op, step_lead);
    default:
        sweep_once(op);
        return await_board(op);
    }
}

bool step_post_directly(operation_t *op)
{
    op->run.route = ROUTE_SHARED;
    fill_ballot(op);
    make_offers(op, false);
    board_post(&op->channel->board, &op->run.post);
    return go_to(op, leads(op) ? step_lead : step_follow);
}
