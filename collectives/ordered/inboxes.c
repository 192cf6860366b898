/* Making, mapping and freeing the inboxes of a node's ranks. The GPU's context is current. */
#include "collectives/ordered/parts.h"

#include "runtime/cuda/idle.h"
#include "runtime/cuda/streams.h"
#include "runtime/ipc/exports.h"
#include "runtime/observe/usage.h"

#include <sys/param.h>

_Static_assert((int)EXCHANGE_RANKS == MOST_RANKS_PER_GPU,
               "a control block holds the kernels' ranks");

static size_t inbox_bytes(const inboxes_t *inboxes)
{
    size_t chunks = (size_t)inboxes->blank.lanes * inboxes->blank.ranks * LINK_SLOTS;
    return sizeof(inbox_t) + chunks * CHUNK_BYTES;
}

static CUresult make_inbox(stream_comm_t *self)
{
    inboxes_t *inboxes = &self->inboxes;
    onc_pointer_t pointer;
    CUresult result = ONC_CUDA(cuMemAlloc, &inboxes->own, inbox_bytes(inboxes));
    if (result != CUDA_SUCCESS) {
        inboxes->own = 0;
        return result;
    }
    onc_usage.device_bytes += inbox_bytes(inboxes);
    result = onc_gpu_fill(self->gpu, inboxes->own, NULL, sizeof(inbox_t));
    if (result == CUDA_SUCCESS && self->size > 1 &&
        onc_pointer_on_device((void *)inboxes->own, &pointer)) {
        result = onc_export_acquire(self->gpu, &pointer, &inboxes->export);
    }
    const descriptors_t descriptors = {
        .input = {.view.address = inboxes->own, .export = inboxes->export}, .output.export = -1};
    control_post(inboxes->control, &self->coll.start.own, &descriptors);
    return result;
}

static CUresult map_inboxes(stream_comm_t *self)
{
    control_t *control = self->inboxes.control;
    CUresult result = control_map(control, self->gpu);
    if (result == ONC_ERROR_BUSY && ONC_CUDA(cuCtxSynchronize) == CUDA_SUCCESS) {
        control_unmap(control);
        result = control_map(control, self->gpu);
    }
    for (int rank = 0; rank < self->size; rank++) {
        self->inboxes.blank.peers[rank].inbox = control->views[rank].input.address;
    }
    return result;
}

bool inboxes_open(stream_comm_t *self, control_t *control, bool across_gpus)
{
    inboxes_t *inboxes = &self->inboxes;
    start_t *start = &self->coll.start;
    *inboxes = (inboxes_t){.export = -1, .control = control};
    if (!control->attached) {
        collective_decline(&self->coll, REASON_NO_SHARED_MEMORY, "Setting up shared memory",
                           "a segment could not be made, registered with CUDA or attached");
    }
    /* Every block of every rank on a card must fit on it at once, or some would wait for good. */
    int lanes = MIN(MOST_LANES, MAX(1, self->gpu->multiprocessors / self->channel.team.card_users));
    start->own.bytes = range_of((uint64_t)lanes * CHUNK_BYTES);
    if (!await_success(self, "Loading the kernels",
                       onc_exchange_load(self->gpu, &inboxes->kernels))) {
        return false;
    }
    inboxes->blank =
        (exchange_arguments_t){.status = self->status_on_gpu,
                               .self = (uint8_t)self->rank,
                               .ranks = (uint8_t)self->size,
                               .lanes = (uint8_t)(range_least(start->all.bytes) / CHUNK_BYTES),
                               .system_scope = across_gpus};
    bool opened = await_success(self, "Making an inbox", make_inbox(self)) &&
                  await_success(self, "Mapping the other ranks' inboxes", map_inboxes(self));
    if (!opened) {
        inboxes_close(self, true);
    }
    return opened;
}

void inboxes_close(stream_comm_t *self, bool all_have_ended)
{
    inboxes_t *inboxes = &self->inboxes;
    control_unmap(inboxes->control);
    if (inboxes->own != 0 && all_have_ended) {
        if (inboxes->export >= 0) {
            onc_export_release(inboxes->export);
        }
        onc_exports_withdraw(inboxes->own, 1);
        (void)(onc_gpu_alive(self->gpu) && ONC_CUDA(cuMemFree, inboxes->own));
        onc_usage.device_bytes -= inbox_bytes(inboxes);
    }
}
