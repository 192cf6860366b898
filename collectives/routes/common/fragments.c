#include "collectives/routes/common/fragments.h"

#include "runtime/datatype/packing.h"
#include "runtime/kernels/replay.h"

static CUresult add_packing(row_list_t *rows, const launcher_t *launcher, block_t block,
                            uint64_t first, piece_t piece, bool unpacks)
{
    strided_t typed;
    const strided_t packed = {.base = piece.address};
    ONC_TRY(rows->count == INLINE_ROWS ? onc_rows_launch(rows, launcher, 0) : CUDA_SUCCESS);
    ONC_TRY(onc_packing_describe(launcher->gpu, block, first, &typed));
    onc_rows_add(rows, unpacks ? &packed : &typed, unpacks ? &typed : &packed, piece.bytes);
    return CUDA_SUCCESS;
}

/* Queues the copy of a fragment between the caller's buffer and its scratch. */
static CUresult copy_fragment(group_t *group, span_t fragment, bool output, bool is_last)
{
    const collective_t *coll = group->coll;
    const view_t *view = output ? &group->descriptors.output.view : &group->descriptors.input.view;
    const side_t *side = output ? &coll->buffers.output.side : &coll->buffers.input.side;
    const work_t *work = &group->work;
    bool reduces = work->reduction != NULL;
    launcher_t launcher;
    row_list_t rows = {.arguments.row_bytes = sizeof(row_t)};
    ONC_IN_CONTEXT(work->gpu);
    /* The reduction of one source is a copy that leaves the gaps in pairs alone. */
    bool has_gap = reduces && onc_element_has_gap(work->reduction->element);
    onc_launcher_open(&launcher, work->gpu, ONC_STREAM_KERNELS, has_gap ? work->reduction : NULL);
    onc_claim_cover(&group->claim, &launcher);
    /* The launches of many fragments would only displace graphs that save more. */
    if (coll->start.all.longest <= group_fragment_bytes(group)) {
        launcher.graph_after = GRAPH_AFTER;
    }
    for (int i = 0; i < side->blocks; i++) {
        block_t block = side_block(side, i);
        piece_t piece =
            side_lacks(side, i) ? (piece_t){0} : view_piece(view, i, fragment, fragment);
        uint64_t first = piece.position - view->origin;
        if (piece.bytes > 0 && (reduces || block_is_dense(block))) {
            uint64_t own = block_start(block) + first;
            onc_launcher_add_copy(&launcher, piece.bytes, output ? piece.address : own,
                                  output ? own : piece.address);
        } else if (piece.bytes > 0) {
            ONC_TRY(add_packing(&rows, &launcher, block, first, piece, output));
        }
    }
    uint64_t flag = is_last ? group->flag.device_address : 0;
    ONC_TRY(onc_launcher_close(&launcher, rows.count == 0 ? flag : 0));
    return rows.count > 0 ? onc_rows_launch(&rows, &launcher, flag) : CUDA_SUCCESS;
}

static span_t next_fragment(const group_t *group)
{
    span_t last = group->work.fragment;
    uint64_t begin = last.end == UINT64_MAX ? 0 : last.end;
    return (span_t){begin, begin + group_fragment_bytes(group)};
}

/* Draining one fragment and filling the next share a wait, and so one time slice of the GPU. */
static CUresult start_copies(group_t *group)
{
    onc_gpu_t *gpu = group->work.gpu;
    span_t next = next_fragment(group);
    bool drains = next.begin > 0 && group->descriptors.output.view.in_scratch;
    bool fills =
        next.begin < group->coll->start.all.longest && group->descriptors.input.view.in_scratch;
    /* The host sees a flag sooner than an event, but a flag does not cover managed pages. */
    if ((drains || fills) && !buffer_may_be_managed(&group->coll->buffers.input) &&
        !buffer_may_be_managed(&group->coll->buffers.output)) {
        group->flag = onc_flag_take(gpu, ONC_STREAM_KERNELS, &group->copied);
    }
    ONC_TRY(drains ? copy_fragment(group, group->work.fragment, true, !fills) : CUDA_SUCCESS);
    ONC_TRY(fills ? copy_fragment(group, next, false, true) : CUDA_SUCCESS);
    return (drains || fills) && group->flag.device_address == 0
               ? onc_claim_record_end(&group->claim, &group->copied, gpu, ONC_STREAM_KERNELS)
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
    if (status == STATUS_DONE) {
        status =
            collective_check(coll, "Copying through scratch", group_run_own(group, start_copies));
    }
    if (status == STATUS_DONE) {
        group->work.fragment = next_fragment(group);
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
