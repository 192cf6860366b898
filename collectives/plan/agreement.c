/* Ranks agree on a route: on the board if they share one GPU, and otherwise by a vote. */
#include "collectives/plan/steps.h"

void object(operation_t *op, reason_t reason, const char *failed_call, const char *problem)
{
    if (reason > op->run.post.ballot.reason) {
        op->run.post.ballot.reason = reason;
        op->run.failed_call = failed_call;
        op->run.problem = problem;
    }
}

/* The way on from a merged ballot, unless that allows the GPU; then it returns false. */
bool follow_choice(operation_t *op)
{
    channel_t *channel = op->channel;
    choice_t choice = choose(&op->run.all, channel->team.groups, &settings);
    channel_note_agreement(channel, (op->run.all.flags & BALLOT_DEVICE) != 0);
    if (choice.fault != FAULT_NONE) {
        return reject(op, choice.fault);
    }
    if (choice.regroup) {
        release_gpu_resources(op);
        return after_default_streams(op, step_regroup);
    }
    op->run.route = choice.route;
    if (choice.route == ROUTE_SHARED || choice.route == ROUTE_NCCL) {
        return false;
    }
    return stage_or_pass(op, choice.reason, true);
}

static bool step_count_votes(operation_t *op)
{
    channel_t *channel = op->channel;
    op->run.all = *vote_result(op);
    op->run.voted = true;
    if (op->run.regrouped) {
        channel->on_one_gpu = !uses_nccl(op) && (op->run.all.flags & BALLOT_NO_BOARD) == 0;
        channel->booth.open = (op->run.all.flags & BALLOT_NO_BOOTH) == 0;
    }
    return follow_choice(op) || go_to(op, step_take_turn);
}

static bool step_vote(operation_t *op)
{
    claim_turn_early(op, &op->run.post.ballot);
    return begin_vote(op, &op->run.post.ballot, step_count_votes);
}

/* The leader votes only when it has mapped its group's buffers, or knows that it cannot. */
static bool step_collect_group(operation_t *op)
{
    if (!board_collect(&op->channel->board, &op->run.all)) {
        return false;
    }
    if (ballot_allows_offers(&op->run.all) && !range_differs(op->run.all.signature)) {
        take_offers(op);
    }
    return go_to(op, step_vote);
}

bool step_negotiate(operation_t *op)
{
    board_t *board = &op->channel->board;
    release_gpu_resources(op);
    fill_ballot(op);
    make_offers(op, true);
    if (board->seated) {
        board_post(board, &op->run.post);
    }
    return go_to(op, board->complete && leads(op) ? step_collect_group : step_vote);
}

bool step_agree(operation_t *op)
{
    if (op->run.number == op->channel->last_call) {
        return abandon(op);
    }
    return go_to(op, op->channel->on_one_gpu ? step_post_directly : step_negotiate);
}
