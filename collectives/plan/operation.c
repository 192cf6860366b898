/* The beginning and the end of every plan. */
#include "collectives/plan/steps.h"
#include "collectives/shared/exports.h"

#include <sys/param.h>

const char *communicator_name(const operation_t *op)
{
    const char *name = op->call.comm->c_name;
    return name != NULL && name[0] != '\0' ? name : "an unnamed communicator";
}

void release_channel(operation_t *op)
{
    if (op->run.has_ticket) {
        op->run.has_ticket = false;
        op->run.watched = false;
        atomic_store_explicit(&op->channel->served, op->run.ticket + 1, memory_order_release);
    }
}

void release_gpu_resources(operation_t *op)
{
    if (op->run.has_ticket) {
        board_unmap(&op->channel->board);
    }
    while (op->run.export_count > 0) {
        export_release(op->run.exports[--op->run.export_count]);
    }
    turn_release(&op->run.claim);
}

/* Called where the rank would otherwise wait, so that it costs no time. */
void sweep_once(operation_t *op)
{
    if (!op->run.swept && op->buffers.on_device) {
        exports_sweep();
    }
    op->run.swept = true;
}

static bool step_end(operation_t *op)
{
    if (op->buffers.on_device && exports_returning()) {
        return false;
    }
    if (op->run.observed) {
        observe_end(&op->run.observation, op->run.route, op->run.reason, op->run.error);
    }
    return go_to(op, NULL);
}

bool step_finish(operation_t *op)
{
    marker_clear(&op->run.markers[0]);
    marker_clear(&op->run.markers[1]);
    release_gpu_resources(op);
    release_channel(op);
    for (int i = 0; op->lower_persistent == NULL && i < STAGES_IN_FLIGHT; i++) {
        stage_close(&op->stages[i]);
    }
    sweep_once(op);
    return go_to(op, step_end);
}

bool finish_with(operation_t *op, int error)
{
    op->run.error = error;
    return go_to(op, step_finish);
}

static bool step_admit(operation_t *op)
{
    channel_t *channel = op->channel;
    buffers_t *buffers = &op->buffers;
    op->run.gpu = buffers_gpu(buffers);
    /* A rank with nothing to send or receive joins on whatever GPU it has. */
    bool empty = !buffers->on_host && !buffers->on_device;
    if (empty && channel->gpu != NULL && onc_gpu_alive(channel->gpu)) {
        op->run.gpu = channel->gpu;
    } else if (empty && patterns[op->call.kind].uneven &&
               onc_gpu_current(&op->run.gpu) != CUDA_SUCCESS) {
        op->run.gpu = onc_gpu_latest();
    }
    reason_t why = REASON_NONE;
    if (channel_admit_alone(channel, &op->call, buffers->on_host || op->run.gpu == NULL, &why)) {
        return stage_or_pass(op, why, false);
    }
    op->run.number = ++channel->calls;
    op->run.watched = true;
    return go_to(op, step_agree);
}

/* Failures wait for the ticket too, because later calls are served only after this one. */
static bool step_await_start(operation_t *op)
{
    if (op->run.has_ticket &&
        atomic_load_explicit(&op->channel->served, memory_order_acquire) != op->run.ticket) {
        return false;
    }
    CUresult result =
        op->run.default_stream == DEFAULT_STREAM_ON_HOST ? poll_default_streams(op) : CUDA_SUCCESS;
    if (result == CUDA_ERROR_NOT_READY && op->run.problem == NULL) {
        return false;
    }
    if (result == CUDA_SUCCESS && op->run.problem == NULL) {
        return go_to(op, op->channel != NULL ? step_admit : step_reduce_local);
    }
    reason_t why = REASON_NONE;
    op->run.route = ROUTE_STAGED;
    op->run.reason = REASON_BROKEN;
    if (op->channel != NULL && !channel_never_agrees(&op->call, &why)) {
        op->run.number = ++op->channel->calls;
    }
    return fail(op, "Waiting for the default stream",
                op->run.problem != NULL ? op->run.problem : onc_cuda_error_name(result));
}

static CUresult find_gpus(buffers_t *buffers)
{
    onc_gpu_t *known = buffers_gpu(buffers);
    if (known == NULL) {
        return buffers_find_gpus(buffers);
    }
    return onc_gpu_alive(known) ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static void begin_observation(operation_t *op)
{
    reason_t why = REASON_NONE;
    bool internal =
        !op->buffers.on_device && op->channel != NULL &&
        (call_is_nested() || (channel_never_agrees(&op->call, &why) && why == REASON_SINGLE_INT));
    if (!internal && op->call.kind != KIND_BARRIER) {
        const char *name = op->call.comm->c_name;
        op->run.observed = true;
        op->run.observation = (observation_t){
            .kind = op->call.kind,
            .form = op->call.form,
            .bytes = MAX(side_bytes(&op->buffers.input.side), side_bytes(&op->buffers.output.side)),
            .communicator = name != NULL ? name : ""};
        observe_begin(&op->run.observation);
    }
}

void operation_open(operation_t *op, const call_t *call, const buffers_t *buffers,
                    channel_t *channel)
{
    op->call = *call;
    op->buffers = *buffers;
    op->channel = channel;
    op->lower_persistent = NULL;
    for (int i = 0; i < STAGES_IN_FLIGHT; i++) {
        op->stages[i].open = false;
    }
}

void operation_begin(operation_t *op)
{
    memset(&op->run, 0, sizeof op->run);
    op->run.step = step_await_start;
    if (observing) {
        begin_observation(op);
    }
    if (op->channel != NULL) {
        op->run.has_ticket = true;
        op->run.ticket = op->channel->tickets++;
    }
    if (op->buffers.on_device) {
        CUresult result = find_gpus(&op->buffers);
        result = result == CUDA_SUCCESS ? mark_default_streams(op) : result;
        op->run.problem = result != CUDA_SUCCESS ? onc_cuda_error_name(result) : NULL;
    }
}

bool operation_advance(operation_t *op)
{
    while (op->run.step != NULL && (op->run.step(op) || (op->run.watched && watch(op)))) {
    }
    return op->run.step == NULL;
}

void operation_close(operation_t *op)
{
    if (op->lower_persistent != NULL) {
        ompi_request_free(&op->lower_persistent);
    }
    stage_close(&op->stages[0]);
}
