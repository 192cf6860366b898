/* MPI_Reduce_local, which involves no other rank. Reports count it under the shared route. */
#include "collectives/routes/route.h"

#include "runtime/cuda/idle.h"
#include "runtime/transfer/claim.h"

typedef struct {
    onc_claim_t claim;
    onc_event_t end;
} local_t;

DEFINE_ROUTE_STATE(local_t)

static reason_t find_obstacle(collective_t *coll)
{
    const buffers_t *buffers = &coll->buffers;
    reason_t reason = call_reduction(&coll->call, &coll->start.reduction);
    if (reason != REASON_NONE) {
        return reason;
    }
    if (buffers->on_host || buffers_out_of_range(buffers)) {
        return REASON_HOST_MEMORY;
    }
    if (buffers->overlap == OVERLAP_OTHER) {
        return REASON_OVERLAP;
    }
    if (buffers->input.gpu != buffers->output.gpu) {
        return REASON_TWO_DEVICES;
    }
    return settings.route == FORCE_STAGED ? REASON_FORCED : REASON_NONE;
}

static status_t prepare(collective_t *coll)
{
    reason_t reason = find_obstacle(coll);
    return reason != REASON_NONE || coll->buffers.output.gpu == NULL
               ? collective_decline(coll, reason, NULL, NULL)
               : STATUS_DONE;
}

/* The engine has waited for the default stream. */
static CUresult launch(collective_t *coll)
{
    local_t *self = state_of(coll);
    const call_t *call = &coll->call;
    const reduction_t *reduction = &coll->start.reduction;
    onc_gpu_t *gpu = coll->buffers.output.gpu;
    const uint64_t sources[] = {(uintptr_t)call->send.buffer, (uintptr_t)call->receive.buffer};
    launcher_t launcher;
    ONC_IN_CONTEXT(gpu);
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, reduction);
    onc_claim_cover(&self->claim, &launcher);
    onc_launcher_add(&launcher, FOLD_TOTAL,
                     call->send.count * onc_element_extent(reduction->element), sources, 2,
                     &sources[1], 1);
    return onc_launcher_close(&launcher, 0);
}

static CUresult mark_end(collective_t *coll)
{
    local_t *self = state_of(coll);
    return onc_claim_record_end(&self->claim, &self->end, coll->buffers.output.gpu,
                                ONC_STREAM_KERNELS);
}

static status_t progress(collective_t *coll)
{
    local_t *self = state_of(coll);
    CUresult result = onc_claim_poll(&self->claim, &self->end);
    if (result == CUDA_ERROR_NOT_READY && onc_claim_needs_relaunch(&self->claim)) {
        result = launch(coll);
        result = result == CUDA_SUCCESS ? mark_end(coll) : result;
        result = result == CUDA_SUCCESS ? CUDA_ERROR_NOT_READY : result;
    }
    return collective_check(coll, "A kernel", result);
}

static status_t enqueue(collective_t *coll, onc_stream_t stream)
{
    (void)stream;
    CUresult result = onc_module_load(coll->buffers.output.gpu);
    result = result == CUDA_SUCCESS ? launch(coll) : result;
    if (result != CUDA_SUCCESS) {
        reason_t reason = result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : REASON_NO_KERNELS;
        return collective_decline(coll, reason, NULL, NULL);
    }
    result = mark_end(coll);
    return result == CUDA_SUCCESS ? progress(coll)
                                  : collective_check(coll, "Recording an event", result);
}

static void release(collective_t *coll)
{
    onc_claim_end(&state_of(coll)->claim, false);
    onc_event_clear(&state_of(coll)->end);
}

const route_ops_t local_route = {.id = ROUTE_SHARED,
                                 .state_bytes = sizeof(local_t),
                                 .prepare = prepare,
                                 .enqueue = enqueue,
                                 .progress = progress,
                                 .release = release};
