/* MPI_Reduce_local, which involves no other rank. Reports count it under the shared route. */
#include "collectives/routes/route.h"

#include "runtime/cuda/idle.h"
#include "runtime/kernels/launcher.h"

DEFINE_ROUTE_STATE(onc_event_t)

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

static status_t progress(collective_t *coll)
{
    return collective_check(coll, "A kernel", onc_event_poll(state_of(coll)));
}

static status_t enqueue(collective_t *coll, onc_stream_t stream)
{
    const call_t *call = &coll->call;
    const reduction_t *reduction = &coll->start.reduction;
    onc_gpu_t *gpu = coll->buffers.output.gpu;
    const uint64_t sources[] = {(uintptr_t)call->send.buffer, (uintptr_t)call->receive.buffer};
    launcher_t launcher;
    ONC_IN_CONTEXT(gpu);
    onc_launcher_open(&launcher, gpu, stream, reduction);
    onc_launcher_add(&launcher, FOLD_TOTAL,
                     call->send.count * onc_element_extent(reduction->element), sources, 2,
                     &sources[1], 1);
    CUresult result = onc_launcher_close(&launcher, 0);
    if (result != CUDA_SUCCESS) {
        reason_t reason = result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : REASON_NO_KERNELS;
        return collective_decline(coll, reason, NULL, NULL);
    }
    result = onc_event_record(state_of(coll), gpu, gpu->streams[stream]);
    return result == CUDA_SUCCESS ? progress(coll)
                                  : collective_check(coll, "Recording an event", result);
}

static void release(collective_t *coll)
{
    onc_event_clear(state_of(coll));
}

const route_ops_t local_route = {.id = ROUTE_SHARED,
                                 .state_bytes = sizeof(onc_event_t),
                                 .stream = ONC_STREAM_KERNELS,
                                 .ordered_stream = ONC_STREAM_MEMCPY,
                                 .prepare = prepare,
                                 .enqueue = enqueue,
                                 .progress = progress,
                                 .release = release};
