/* Members offer their buffers, or scratch in their place, and the leader takes them up. */
#include "collectives/core/scratch.h"
#include "collectives/plan/steps.h"
#include "collectives/shared/exports.h"

bool uses_nccl(const operation_t *op)
{
    return op->channel->team.groups > 1 || settings.route == FORCE_NCCL;
}

bool uses_own_scratch(const operation_t *op)
{
    return op->run.post.input.view.in_scratch || op->run.post.output.view.in_scratch;
}

uint64_t window_width(const operation_t *op)
{
    const pattern_t *pattern = &patterns[op->call.kind];
    bool many_blocks = pattern->sends_each || pattern->receives_each;
    return scratch_share(many_blocks ? op->channel->team.size : 1);
}

static bool succeeded(operation_t *op, CUresult result, reason_t reason, const char *call)
{
    if (result != CUDA_SUCCESS) {
        object(op, reason, call, onc_cuda_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

/* With NCCL the leader never changes, so nobody else needs its buffers. */
static bool is_mapped_by_others(const operation_t *op)
{
    return op->channel->team.member_count > 1 && !(uses_nccl(op) && leads(op));
}

/* In place, these write where other ranks have yet to read. */
static bool input_is_overwritten(const call_t *call)
{
    const pattern_t *pattern = &patterns[call->kind];
    return call->in_place &&
           (pattern->sends_each || (pattern->scatters_result && call->result_start > 0));
}

static bool needs_scratch(operation_t *op, const buffer_t *buffer, bool output)
{
    const residence_t *residence = &buffer->residence;
    if (residence->memory != MEMORY_DEVICE) {
        return false;
    }
    if ((!residence->dense && !patterns[op->call.kind].reduces) ||
        (!output && input_is_overwritten(&op->call))) {
        return true;
    }
    /* A kernel's own signal does not cover managed pages that are on the host. */
    bool unreachable = is_mapped_by_others(op)
                           ? !residence->pointer.exportable || !residence->one_allocation
                           : residence->pointer.managed && !uses_nccl(op);
    op->run.post.ballot.flags |= unreachable && residence->dense ? BALLOT_UNEXPORTABLE : 0;
    return unreachable;
}

static void view_buffer(operation_t *op, const side_t *side, bool output, offer_t *offer)
{
    view_t *view = &offer->view;
    view->blocks = side->blocks;
    if (side->blocks > 0 && side->counts == NULL) {
        block_t first = side_block(side, 0);
        uint64_t extent = (uint64_t)type_extent(side->type);
        bool reduces = patterns[op->call.kind].reduces;
        view->address = block_start(first);
        view->stride = side->count * extent;
        view->bytes = reduces ? view->stride : block_bytes(first);
        view->origin = output ? op->call.result_start * extent : 0;
        bool in_step = reduces ? view->address % extent == 0
                               : side->blocks == 1 || view->stride == view->bytes;
        op->run.post.ballot.flags |= in_step ? 0 : BALLOT_UNALIGNED;
    } else if (side->blocks > 0) {
        extent_t *list = board_list(&op->channel->board, side->blocks, output, &offer->list_unit);
        for (int i = 0; list != NULL && i < side->blocks; i++) {
            block_t block = side_block(side, i);
            list[i] = (extent_t){block_start(block), block_bytes(block)};
        }
        view->list = list;
        if (list == NULL) {
            object(op, REASON_NO_SHARED_MEMORY, "Listing the blocks", "the segment is full");
        }
    }
}

static bool move_to_scratch(operation_t *op, bool output, view_t *view, onc_pointer_t *pointer)
{
    CUfunction kernel = NULL;
    view->stride = window_width(op);
    if (view->stride == 0) {
        object(op, REASON_NO_SCRATCH, "Dividing scratch", "it is too small for this many ranks");
        return false;
    }
    CUresult result =
        scratch_get(op->run.gpu, output ? SCRATCH_OUTPUT : SCRATCH_INPUT, &view->address);
    if (!succeeded(op, result, REASON_NO_SCRATCH, "cuMemAlloc")) {
        return false;
    }
    bool switched = onc_gpu_enter(op->run.gpu);
    result = module_batch_kernel(op->run.gpu, NULL, &kernel);
    onc_gpu_leave(switched);
    return succeeded(op, result, REASON_NO_KERNELS, "cuModuleLoadData") &&
           onc_pointer_on_device((const void *)view->address, pointer);
}

static void make_offer(operation_t *op, const buffer_t *buffer, bool output, offer_t *offer)
{
    onc_pointer_t pointer = buffer->residence.pointer;
    offer->export = -1;
    view_buffer(op, &buffer->side, output, offer);
    if (buffer->residence.memory != MEMORY_DEVICE ||
        (offer->view.in_scratch && !move_to_scratch(op, output, &offer->view, &pointer))) {
        return;
    }
    if (is_mapped_by_others(op) &&
        succeeded(op, export_acquire(op->run.gpu, &pointer, &offer->export), REASON_NO_IPC,
                  "cuIpcGetMemHandle")) {
        op->run.exports[op->run.export_count++] = offer->export;
    }
}

void make_offers(operation_t *op, bool with_scratch)
{
    post_t *post = &op->run.post;
    if (!ballot_allows_offers(&post->ballot)) {
        return;
    }
    op->run.program.work =
        (work_t){.kind = op->call.kind,
                 .root = op->call.root,
                 .reduction = patterns[op->call.kind].reduces ? &op->reduction : NULL,
                 .team = &op->channel->team,
                 .members = op->channel->board.views,
                 .window = {0, UINT64_MAX},
                 .gpu = op->run.gpu,
                 .stream = uses_nccl(op) ? ONC_STREAM_NCCL : ONC_STREAM_KERNELS};
    post->input.view.in_scratch = needs_scratch(op, &op->buffers.input, false);
    post->output.view.in_scratch = needs_scratch(op, &op->buffers.output, true);
    post->ballot.flags |= uses_own_scratch(op) ? BALLOT_SCRATCH : 0;
    if (with_scratch || !uses_own_scratch(op)) {
        make_offer(op, &op->buffers.input, false, &post->input);
        make_offer(op, &op->buffers.output, true, &post->output);
    }
}

static bool prepare_nccl(operation_t *op)
{
    if (settings.route == FORCE_SHARED) {
        return false;
    }
    if (op->channel->nccl_failed) {
        object(op, REASON_NCCL_FAILED, NULL, NULL);
    } else if (!op->run.gpu->primary) {
        object(op, REASON_OWN_CONTEXT, NULL, NULL);
    } else if (!onc_nccl_load(settings.library)) {
        object(op, REASON_NO_NCCL, "Loading NCCL", onc_nccl_problem());
    } else if (!nccl_partials_fit(&op->channel->team)) {
        object(op, REASON_NO_SCRATCH, "Dividing scratch", "it is too small for this many ranks");
    }
    return op->run.post.ballot.reason == REASON_NONE;
}

bool take_offers(operation_t *op)
{
    channel_t *channel = op->channel;
    work_t *work = &op->run.program.work;
    CUfunction kernel = NULL;
    bool switched = onc_gpu_enter(work->gpu);
    bool ready =
        (!uses_nccl(op) || prepare_nccl(op)) &&
        succeeded(op, module_batch_kernel(work->gpu, work->reduction, &kernel), REASON_NO_KERNELS,
                  "cuModuleLoadData") &&
        succeeded(op, board_map(&channel->board, work->gpu), REASON_NO_IPC, "cuIpcOpenMemHandle");
    onc_gpu_leave(switched);
    work->small_pages = channel->board.small_pages;
    if (ready && !work_sizes_match(work)) {
        op->run.post.ballot.flags |= BALLOT_SIZES_DIFFER;
        return false;
    }
    return ready;
}
