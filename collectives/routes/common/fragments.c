#include "collectives/routes/common/fragments.h"

#include "runtime/datatype/packing.h"
#include "runtime/kernels/replay.h"

/* Queues the copy of the current fragment between the caller's buffer and its scratch. */
static CUresult copy_fragment(group_t *group, bool output, uint64_t flag)
{
    const collective_t *coll = group->coll;
    const view_t *view = output ? &group->descriptors.output.view : &group->descriptors.input.view;
    const side_t *side = output ? &coll->buffers.output.side : &coll->buffers.input.side;
    const work_t *work = &group->work;
    bool reduces = work->reduction != NULL;
    launcher_t launcher;
    ONC_IN_CONTEXT(work->gpu);
    /* The reduction of one source is a copy that leaves the gaps in pairs alone. */
    bool has_gap = reduces && onc_element_has_gap(work->reduction->element);
    onc_launcher_open(&launcher, work->gpu, ONC_STREAM_KERNELS, has_gap ? work->reduction : NULL);
    /* The launches of many fragments would only displace graphs that save more. */
    if (coll->start.all.longest <= group_fragment_bytes(group)) {
        launcher.graph_after = GRAPH_AFTER;
    }
    for (int i = 0; i < side->blocks; i++) {
        block_t block = side_block(side, i);
        piece_t piece = side_lacks(side, i) ? (piece_t){0}
                                            : view_piece(view, i, work->fragment, work->fragment);
        uint64_t first = piece.position - view->origin;
        if (piece.bytes > 0 && (reduces || block_is_dense(block))) {
            uint64_t own = block_start(block) + first;
            onc_launcher_add_copy(&launcher, piece.bytes, output ? piece.address : own,
                                  output ? own : piece.address);
        } else if (piece.bytes > 0) {
            ONC_TRY(onc_packing_enqueue(work->gpu, ONC_STREAM_KERNELS, block, first, piece.bytes,
                                        piece.address, output ? FROM_PACKED : TO_PACKED));
        }
    }
    return onc_launcher_close(&launcher, flag);
}

static bool may_be_managed(const buffer_t *buffer)
{
    const residence_t *residence = &buffer->residence;
    return residence->memory == MEMORY_DEVICE &&
           (residence->pointer.managed || !residence->one_allocation);
}

/* Draining one fragment and filling the next share a wait, and so one time slice of the GPU. */
static CUresult start_copies(group_t *group)
{
    onc_gpu_t *gpu = group->work.gpu;
    span_t *fragment = &group->work.fragment;
    bool first = fragment->end == UINT64_MAX;
    uint64_t begin = first ? 0 : fragment->end;
    bool drains = !first && group->descriptors.output.view.in_scratch;
    bool fills = begin < group->coll->start.all.longest && group->descriptors.input.view.in_scratch;
    /* The host sees a flag sooner than an event, but a flag does not cover managed pages. */
    if ((drains || fills) && !may_be_managed(&group->coll->buffers.input) &&
        !may_be_managed(&group->coll->buffers.output)) {
        group->flag = onc_flag_take(gpu, ONC_STREAM_KERNELS, &group->copied);
    }
    uint64_t flag = group->flag.device_address;
    ONC_TRY(drains ? copy_fragment(group, true, fills ? 0 : flag) : CUDA_SUCCESS);
    *fragment = (span_t){begin, begin + group_fragment_bytes(group)};
    ONC_TRY(fills ? copy_fragment(group, false, flag) : CUDA_SUCCESS);
    return (drains || fills) && flag == 0
               ? onc_event_record(&group->copied, gpu, gpu->streams[ONC_STREAM_KERNELS])
               : CUDA_SUCCESS;
}

status_t fragment_advance(group_t *group)
{
    collective_t *coll = group->coll;
    group->launched = false;
    if (!runs_in_fragments(group)) {
        return STATUS_DONE;
    }
    status_t status = collective_await_default_stream(coll);
    if (status == STATUS_DONE && !group->copying) {
        group->copying = true;
        status = collective_check(coll, "Copying through scratch", start_copies(group));
    }
    if (status == STATUS_DONE) {
        status = collective_check(coll, "A kernel", onc_event_poll(&group->copied));
    }
    if (status == STATUS_DONE) {
        group->copying = false;
        onc_flag_give_back(group->work.gpu, &group->flag);
        coll->start.more_fragments = group->work.fragment.begin < coll->start.all.longest;
    }
    return status;
}

status_t fragment_arrive(group_t *group, bool first_try)
{
    proposal_t unused;
    if (!runs_in_fragments(group)) {
        return STATUS_DONE;
    }
    if (first_try) {
        control_arrive(group->control);
    }
    return !group_launches(group) || control_collect(group->control, &unused) ? STATUS_DONE
                                                                              : STATUS_AGAIN;
}
