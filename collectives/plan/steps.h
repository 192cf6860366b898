/* What the files of the plan call in one another. */
#ifndef ONC_PLAN_STEPS_H
#define ONC_PLAN_STEPS_H

#include "collectives/plan/operation.h"

static inline bool go_to(operation_t *op, step_fn step)
{
    op->run.step = step;
    op->run.awaits_board = false;
    return true;
}

static inline bool await_board(operation_t *op)
{
    op->run.awaits_board = true;
    return false;
}

static inline bool leads(const operation_t *op)
{
    return op->channel->board.leader == op->channel->board.self;
}

static inline bool runs_in_windows(const operation_t *op)
{
    return (op->run.all.flags & BALLOT_SCRATCH) != 0;
}

/* operation.c */
bool step_finish(operation_t *op);
bool finish_with(operation_t *op, int error);
void release_channel(operation_t *op);
void release_gpu_resources(operation_t *op);
void sweep_once(operation_t *op);

/* default_stream.c */
CUresult mark_default_streams(operation_t *op);
void choose_stream(operation_t *op);
CUresult poll_default_streams(operation_t *op);
bool after_default_streams(operation_t *op, step_fn then);

/* agreement.c */
bool step_agree(operation_t *op);
bool step_negotiate(operation_t *op);
bool follow_choice(operation_t *op);
void object(operation_t *op, reason_t reason, const char *failed_call, const char *problem);

/* votes.c */
bool begin_exchange(operation_t *op, const void *record, size_t bytes, merge_fn merge,
                    step_fn then);
bool begin_vote(operation_t *op, const ballot_t *ballot, step_fn then);
bool await_all_ranks(operation_t *op, step_fn then);
const ballot_t *vote_result(const operation_t *op);
void give_up_vote(operation_t *op);

/* regroup.c */
bool step_regroup(operation_t *op);

/* ballot_filling.c */
void fill_ballot(operation_t *op);

/* offer.c */
void make_offers(operation_t *op, bool with_scratch);
bool take_offers(operation_t *op);
bool uses_nccl(const operation_t *op);
bool uses_own_scratch(const operation_t *op);
uint64_t window_width(const operation_t *op);

/* bounce.c */
CUresult bounce(operation_t *op, bool output);

/* direct.c */
bool step_post_directly(operation_t *op);

/* turns.c */
void claim_turn_early(operation_t *op, ballot_t *ballot);
bool step_take_turn(operation_t *op);

/* nccl_start.c */
bool step_start_nccl(operation_t *op);

/* windows.c */
bool step_first_window(operation_t *op);
bool step_launch_shared(operation_t *op);

/* fallback.c */
bool stage_or_pass(operation_t *op, reason_t reason, bool agreed);

/* staging.c */
void divide_into_chunks(operation_t *op, bool agreed);
bool start_download(operation_t *op, size_t chunk);  /* true if it has failed */
bool fail_to_copy(operation_t *op, CUresult result); /* waits if NOT_READY */
bool step_run_on_host(operation_t *op);

/* local.c */
bool step_reduce_local(operation_t *op);

/* failure.c */
bool fail_on_cuda(operation_t *op, const char *doing, CUresult result);
bool wait_or_fail(operation_t *op, const char *doing, CUresult result); /* waits if NOT_READY */
bool fail(operation_t *op, const char *doing, const char *problem);
bool fail_on_kernel(operation_t *op); /* false if the context has no fault */
bool fail_with_nccl_error(operation_t *op, const char *doing, ncclResult_t result);
bool fail_on_nccl(operation_t *op); /* false if NCCL has no error */
bool abandon(operation_t *op);
bool withdraw(operation_t *op);
bool reject(operation_t *op, fault_t fault);

/* watchdog.c: for a step that must wait; true if it has ended the wait. */
bool watch(operation_t *op);

const char *communicator_name(const operation_t *op);

#endif
