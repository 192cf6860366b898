/* Leaving the GPU routes: whether a call may go to the host, saying why, and going together. */
#include "collectives/core/messages.h"
#include "collectives/plan/steps.h"

/* From here on a rank neither hears of failures nor tells of its own. */
static void stop_watching(operation_t *op)
{
    if (op->run.retires_channel != REASON_COUNT) {
        channel_retire(op->channel, op->run.number, op->run.retires_channel);
    }
    op->run.watched = false;
    op->run.number = 0;
}

static bool step_commit(operation_t *op)
{
    stop_watching(op);
    return go_to(op, step_run_on_host);
}

/* The modules below would wait for good for a rank that has failed, so all promise to come. */
static bool step_pledge(operation_t *op)
{
    CUresult result = stage_poll(&op->stages[0]);
    if (result != CUDA_SUCCESS) {
        return fail_to_copy(op, result);
    }
    op->run.pledged = true;
    return await_all_ranks(op, step_commit);
}

static bool step_first_download(operation_t *op)
{
    return start_download(op, 0) || go_to(op, op->run.watched ? step_pledge : step_run_on_host);
}

/* Every rank notes the reason, so that no other repeats it when the failure moves there. */
static void explain(const operation_t *op, reason_t reason)
{
    static atomic_bool said[REASON_COUNT];
    if (reason == REASON_NONE || said[reason] || atomic_exchange(&said[reason], true)) {
        return;
    }
    int rank = ompi_comm_rank(op->call.comm);
    const char *name = kind_name(op->call.kind);
    if (reason == REASON_SETTINGS_DIFFER && rank == 0) {
        say("settings differ", communicator_name(op));
    } else if (op->run.failed_call != NULL && op->run.all.objector == rank &&
               op->run.post.ballot.reason == reason) {
        say("fall back", name, reason_text(reason), op->run.failed_call, rank, onc_hostname(),
            op->run.problem, reason_remedy(reason));
    } else if (op->buffers.on_device) {
        log_detail("%s: %s, staged through the host", name, reason_text(reason));
    }
}

bool stage_or_pass(operation_t *op, reason_t reason, bool agreed)
{
    bool on_device = op->buffers.on_device;
    op->run.route = on_device ? ROUTE_STAGED : ROUTE_PASS;
    op->run.reason = on_device ? reason : REASON_NONE;
    release_gpu_resources(op);
    if (on_device && op->channel != NULL && op->channel->gpu_lost) {
        say("gpu lost", kind_name(op->call.kind), communicator_name(op));
        return finish_with(op, MPI_ERR_OTHER);
    }
    if (settings.strict && (agreed ? (op->run.all.flags & BALLOT_DEVICE) != 0 : on_device)) {
        if (!agreed || ompi_comm_rank(op->call.comm) == 0) {
            say("strict", kind_name(op->call.kind), communicator_name(op), reason_text(reason),
                reason_remedy(reason));
        }
        return finish_with(op, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (buffers_out_of_range(&op->buffers)) {
        return reject(op, FAULT_RANGE);
    }
    if (agreed || on_device) {
        explain(op, reason);
    }
    /* A persistent request's answer never changes, but a small one's is worth a watch. */
    bool lasting = reason == REASON_SETTINGS_DIFFER ||
                   (op->call.form == FORM_PERSISTENT && reason != REASON_SMALL);
    op->run.retires_channel = agreed && lasting ? reason : REASON_COUNT;
    if (!agreed || !op->run.voted || (op->run.all.flags & BALLOT_DEVICE) == 0 ||
        reason == REASON_SETTINGS_DIFFER) {
        stop_watching(op);
    }
    divide_into_chunks(op, agreed);
    return after_default_streams(op, step_first_download);
}
