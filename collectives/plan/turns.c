/* Getting the turn (core/turn.h) on all ranks, and then what only its holder may ask for. */
#include "collectives/core/scratch.h"
#include "collectives/plan/engine.h"
#include "collectives/plan/steps.h"

static bool leads_nccl(const operation_t *op)
{
    return uses_nccl(op) && op->channel->board.complete && leads(op);
}

static void note_turn(operation_t *op, ballot_t *ballot)
{
    if (op->run.needs_turn && !op->run.claim.held) {
        ballot->flags |= BALLOT_NO_TURN;
    } else if (leads_nccl(op)) {
        op->run.nccl = nccl_comm_find(&op->channel->team);
        ballot->nccl_id = range_of(op->run.nccl != NULL ? op->run.nccl->id : 0);
    }
}

/* A lone blocking call keeps nobody waiting by holding the turn early, and saves a vote. */
void claim_turn_early(operation_t *op, ballot_t *ballot)
{
    op->run.needs_turn = leads_nccl(op) || uses_own_scratch(op);
    ballot->age = turn_clock();
    if (op->run.needs_turn && op->call.form == FORM_BLOCKING && engine_is_idle()) {
        turn_request(&op->run.claim, ballot->age, op->channel->id);
    }
    note_turn(op, ballot);
}

static bool step_with_partials(operation_t *op)
{
    range_t ids = op->run.all.nccl_id;
    return go_to(op, ids.most == 0 || range_differs(ids) ? step_start_nccl : step_first_window);
}

static bool step_count_partials(operation_t *op)
{
    ballot_merge(&op->run.all, vote_result(op));
    if (follow_choice(op)) {
        return true;
    }
    op->channel->has_partials = true;
    return go_to(op, step_with_partials);
}

/* Whether scratch is needed depends on all ranks' buffers, so it takes a vote of its own, once. */
static bool step_get_partials(operation_t *op)
{
    program_t *program = &op->run.program;
    program->any_scratch = runs_in_windows(op);
    program->any_unaligned = (op->run.all.flags & BALLOT_UNALIGNED) != 0;
    if (!nccl_needs_partials(program)) {
        return go_to(op, step_with_partials);
    }
    if (leads(op)) {
        CUresult result = scratch_get(op->run.gpu, SCRATCH_PARTIALS, &program->partials);
        if (result != CUDA_SUCCESS) {
            object(op, REASON_NO_SCRATCH, "cuMemAlloc", onc_cuda_error_name(result));
        }
    }
    if (op->channel->has_partials) {
        return go_to(op, step_with_partials);
    }
    return begin_vote(op, &op->run.post.ballot, step_count_partials);
}

static bool step_count_turns(operation_t *op)
{
    const ballot_t *turns = vote_result(op);
    op->run.all.flags = (op->run.all.flags & ~(uint64_t)BALLOT_NO_TURN) | turns->flags;
    op->run.all.nccl_id = turns->nccl_id;
    return go_to(op, step_take_turn);
}

static bool step_request_turn(operation_t *op)
{
    if (op->run.needs_turn &&
        turn_request(&op->run.claim, op->run.all.age, op->channel->id) == TURN_IN_USE) {
        return false;
    }
    ballot_t ballot = {0};
    note_turn(op, &ballot);
    begin_vote(op, &ballot, step_count_turns);
    /* Lets the claims that this one lost to advance. */
    return (ballot.flags & BALLOT_NO_TURN) == 0;
}

bool step_take_turn(operation_t *op)
{
    if ((op->run.all.flags & BALLOT_NO_TURN) != 0) {
        turn_yield(&op->run.claim);
        return go_to(op, step_request_turn);
    }
    turn_use(&op->run.claim);
    return go_to(op, op->run.route == ROUTE_NCCL ? step_get_partials : step_first_window);
}
