/* The leaders start an NCCL communicator. If one of them cannot, all ranks stage. */
#include "collectives/core/clock.h"
#include "collectives/core/messages.h"
#include "collectives/plan/steps.h"

static const uint64_t vote_interval = 2 * MILLISECOND;

/* A start that another rank gave up on never ends, so this process makes no more of them. */
static atomic_bool gave_up;

static void merge_bytes(void *into, const void *other)
{
    for (size_t i = 0; i < sizeof(ncclUniqueId); i++) {
        ((unsigned char *)into)[i] |= ((const unsigned char *)other)[i];
    }
}

static bool step_await_start(operation_t *op);

static bool step_count_starts(operation_t *op)
{
    const ballot_t *starts = vote_result(op);
    if (starts->reason == REASON_NONE && (starts->flags & BALLOT_PENDING) != 0) {
        op->run.job_deadline = clock_now() + vote_interval;
        return go_to(op, step_await_start);
    }
    if (starts->reason == REASON_NONE) {
        op->run.nccl = leads(op) ? nccl_comm_find(&op->channel->team) : NULL;
        log_detail("%s: NCCL is running on %d GPUs", communicator_name(op),
                   op->channel->team.groups);
        return go_to(op, step_first_window);
    }
    if (op->run.start_job != NULL) {
        job_abandon(op->run.start_job);
        op->run.start_job = NULL;
        gave_up = true;
    }
    op->channel->nccl_failed = true;
    ballot_merge(&op->run.all, starts);
    return follow_choice(op);
}

/* Ranks keep voting while they wait: NCCL's start blocks for good if another rank's has failed. */
static bool step_await_start(operation_t *op)
{
    if (op->run.start_job != NULL && job_is_finished(op->run.start_job)) {
        ncclResult_t result = nccl_comm_finish_start(op->run.start_job);
        op->run.start_job = NULL;
        if (result != ncclSuccess) {
            object(op, REASON_NCCL_FAILED, "ncclCommInitRankConfig",
                   onc_nccl.ncclGetErrorString(result));
        }
    }
    if (op->run.start_job != NULL && clock_now() < op->run.job_deadline) {
        return false;
    }
    ballot_t ballot = op->run.post.ballot;
    ballot.flags |= op->run.start_job != NULL ? BALLOT_PENDING : 0;
    return begin_vote(op, &ballot, step_count_starts);
}

static bool step_join_nccl(operation_t *op)
{
    static const ncclUniqueId none;
    const ncclUniqueId *id = exchange_merged(&op->channel->exchange);
    if (leads(op) && gave_up) {
        object(op, REASON_NCCL_FAILED, NULL, NULL);
    } else if (leads(op) && memcmp(id, &none, sizeof none) != 0) {
        op->run.start_job = nccl_comm_start(&op->channel->team, op->run.gpu, id);
        if (op->run.start_job == NULL) {
            object(op, REASON_NCCL_FAILED, "pthread_create", "out of resources");
        }
    }
    return go_to(op, step_await_start);
}

bool step_start_nccl(operation_t *op)
{
    ncclUniqueId id = {0};
    op->run.nccl = NULL;
    if (ompi_comm_rank(op->call.comm) == 0 && !gave_up) {
        bool switched = onc_gpu_enter(op->run.gpu);
        ncclResult_t result = onc_nccl.ncclGetUniqueId(&id);
        onc_gpu_leave(switched);
        if (result != ncclSuccess) {
            id = (ncclUniqueId){0};
            object(op, REASON_NCCL_FAILED, "ncclGetUniqueId", onc_nccl.ncclGetErrorString(result));
        }
    }
    return begin_exchange(op, &id, sizeof id, merge_bytes, step_join_nccl);
}
