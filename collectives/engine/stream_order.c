/*
 * Chooses who waits for the default stream: the host, or the stream that runs the collective.
 *
 * Asking whether a stream is idle is cheap only after cuCtxSynchronize. Otherwise the driver reads
 * a register of the GPU, which takes over a microsecond and serves one process at a time. A leader
 * is always in that state, so where it can it has its own stream wait, and does not ask.
 */
#include "collectives/engine/steps.h"

#include "collectives/engine/selection.h"
#include "runtime/cuda/settings.h"
#include "runtime/cuda/streams.h"
#include "runtime/transfer/claim.h"

enum {
    LARGEST_SHORT_KERNEL = 1 << 20
};

static bool stays_on_channel_gpu(const collective_t *coll)
{
    const onc_gpu_t *input = coll->buffers.input.gpu;
    const onc_gpu_t *output = coll->buffers.output.gpu;
    return (input == NULL || input == coll->channel->gpu) &&
           (output == NULL || output == coll->channel->gpu);
}

/* Later work on the default stream waits for such a launch, so a request's kernel must be short. */
static bool may_launch_in_this_call(const collective_t *coll)
{
    if (coll->call.form == FORM_BLOCKING) {
        return true;
    }
    const pattern_t *pattern = &patterns[coll->call.kind];
    /* Neighbours tend to exchange about as much as this rank does. */
    size_t bytes = pattern->neighbors ? side_bytes(&coll->call.receive) : coll->call.common_bytes;
    return coll->channel->leader_decides && (pattern->neighbors || !pattern->uneven) &&
           bytes <= LARGEST_SHORT_KERNEL;
}

CUresult stream_order_settle(operation_t *op)
{
    const channel_t *channel = op->coll.channel;
    default_stream_t *wait = &op->coll.start.default_stream;
    const route_ops_t *route = select_route(channel, &settings, NULL);
    return route != NULL && channel->gpu != NULL &&
                   onc_stream_exists(channel->gpu, route->stream) &&
                   !onc_kernels_may_stall(channel->gpu)
               ? default_stream_wait_on_gpu(wait, channel->gpu, route->stream)
               : default_stream_wait_on_host(wait);
}

/* The calling thread may have queued work on managed memory in any context. */
static onc_gpu_t *other_user_of_managed_memory(const buffers_t *buffers)
{
    onc_gpu_t *gpu = NULL;
    bool found = buffers_are_managed(buffers) && onc_gpu_current(&gpu) == CUDA_SUCCESS;
    return found && gpu != buffers->input.gpu && gpu != buffers->output.gpu ? gpu : NULL;
}

CUresult stream_order_begin(operation_t *op)
{
    collective_t *coll = &op->coll;
    default_stream_t *wait = &coll->start.default_stream;
    if (onc_cuda_settings.wait_for == ONC_WAIT_FOR_NONE) {
        return CUDA_SUCCESS;
    }
    onc_gpu_t *caller = other_user_of_managed_memory(&coll->buffers);
    default_stream_defer(wait, coll->buffers.input.gpu, coll->buffers.output.gpu, caller);
    /* A route's ordered stream follows only the legacy stream of its own context. */
    if (onc_cuda_settings.wait_for != ONC_WAIT_FOR_LEGACY || caller != NULL ||
        onc_gpu_green_context(buffers_gpu(&coll->buffers)) != NULL) {
        return default_stream_wait_on_host(wait);
    }
    /* An earlier collective must not be held up behind a stream that waits for this one. */
    if (!op->engine.alone || !coll->start.has_ticket || !stays_on_channel_gpu(coll)) {
        return default_stream_wait_on_host(wait);
    }
    /* A deferral lets the other ranks hear from this one first. */
    if (control_leads(channel_control(coll->channel))) {
        return may_launch_in_this_call(coll) ? CUDA_SUCCESS : stream_order_settle(op);
    }
    return coll->channel->leader_decides ? CUDA_SUCCESS : default_stream_wait_on_host(wait);
}
