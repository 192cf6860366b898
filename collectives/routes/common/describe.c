/* Fills in the descriptors of this rank's buffers. */
#include "collectives/routes/common/group.h"

#include "collectives/agree/decision.h"
#include "runtime/ipc/exports.h"

static bool is_mapped_by_others(const group_t *group, bool output)
{
    return group->team->member_count > 1 && !(group->fixed_leader && group_leads(group)) &&
           !(group->pulls && output);
}

/* In place, these write where other ranks have yet to read. */
static bool input_is_overwritten(const group_t *group)
{
    const collective_t *coll = group->coll;
    const call_t *call = &coll->call;
    const pattern_t *pattern = &patterns[call->kind];
    return coll->buffers.overlap == OVERLAP_IN_PLACE &&
           (pattern->sends_each || (pattern->scatters_result && call->result_start > 0) ||
            (pattern->reduces && group->pulls));
}

static bool is_exportable(onc_gpu_t *gpu, buffer_t *buffer)
{
    residence_t *residence = &buffer->residence;
    return residence->one_allocation &&
           (residence->pointer.exportable ||
            onc_export_by_handle(gpu, &residence->pointer, side_bounds(&buffer->side), false));
}

/*
 * Shareable pool memory goes through scratch at first, and is mapped once it recurs. A small
 * reduction must not be staged in those first calls, or its bits would differ from later ones.
 */
static bool must_reduce_on_gpu(const collective_t *coll, const buffer_t *buffer)
{
    return patterns[coll->call.kind].reduces && buffer->residence.one_allocation &&
           onc_export_has_handle(&buffer->residence.pointer, side_bounds(&buffer->side));
}

static bool needs_scratch(group_t *group, buffer_t *buffer, bool output)
{
    collective_t *coll = group->coll;
    const residence_t *residence = &buffer->residence;
    if (residence->memory != MEMORY_DEVICE) {
        return false;
    }
    if ((!residence->dense && !patterns[coll->call.kind].reduces) ||
        (!output && input_is_overwritten(group))) {
        return true;
    }
    bool unreachable = is_mapped_by_others(group, output)
                           ? !is_exportable(coll->start.gpu, buffer)
                           : buffer_may_be_managed(buffer) && !group->reaches_managed;
    /* Such a call is staged while its pages are on the host, and must have the same bits always. */
    bool is_tiny_managed = residence->pointer.managed && patterns[coll->call.kind].reduces &&
                           coll->call.common_bytes <= TINY_MANAGED_BYTES;
    if (is_tiny_managed || (unreachable && residence->dense && !must_reduce_on_gpu(coll, buffer))) {
        coll->start.own.flags |= PROPOSAL_UNEXPORTABLE;
    }
    if (unreachable && (residence->pointer.managed || collective_takes_turns(coll))) {
        coll->start.own.flags |= PROPOSAL_SLOW_SCRATCH;
    }
    return unreachable;
}

static void view_even_blocks(collective_t *coll, const side_t *side, bool output, view_t *view)
{
    block_t first = side_block(side, 0);
    uint64_t extent = (uint64_t)type_extent(side->type);
    bool reduces = patterns[coll->call.kind].reduces;
    view->address = block_start(first);
    view->stride = side->count * extent;
    view->bytes = reduces ? view->stride : block_bytes(first);
    view->origin = output ? coll->call.result_start * extent : 0;
    bool aligned =
        reduces ? view->address % extent == 0 : side->blocks == 1 || view->stride == view->bytes;
    coll->start.own.flags |= aligned ? 0 : PROPOSAL_UNALIGNED;
}

static void view_listed_blocks(group_t *group, const side_t *side, bool output,
                               descriptor_t *descriptor)
{
    const team_t *team = group->team;
    int length = MAX(team->size, MIN(team->most_neighbors, MOST_NEIGHBORS));
    extent_t *list = control_list(group->control, length, output, &descriptor->list_offset);
    for (int i = 0; list != NULL && i < side->blocks; i++) {
        block_t block = side_block(side, i);
        list[i] = (extent_t){block_start(block), block_bytes(block)};
    }
    descriptor->view.list = list;
    if (list == NULL) {
        collective_decline(group->coll, REASON_NO_SHARED_MEMORY, "Listing the blocks",
                           "the segment is full");
    }
}

static bool move_to_scratch(group_t *group, bool output, view_t *view, onc_pointer_t *pointer)
{
    onc_gpu_t *gpu = group->coll->start.gpu;
    view->stride = group_fragment_bytes(group);
    if (view->stride == 0) {
        collective_decline(group->coll, REASON_NO_SCRATCH, "Dividing scratch",
                           "it is too small for this many ranks");
        return false;
    }
    CUresult result = onc_scratch_get(gpu, output ? SCRATCH_OUTPUT : SCRATCH_INPUT, &view->address);
    if (!collective_try(group->coll, result, REASON_NO_SCRATCH, "Allocating scratch")) {
        return false;
    }
    result = onc_module_load(gpu);
    return collective_try(group->coll, result, REASON_NO_KERNELS, "Loading the kernels") &&
           onc_pointer_on_device((const void *)view->address, pointer);
}

static void describe(group_t *group, const buffer_t *buffer, bool output, descriptor_t *descriptor)
{
    const side_t *side = &buffer->side;
    view_t *view = &descriptor->view;
    onc_pointer_t pointer = buffer->residence.pointer;
    descriptor->export = -1;
    view->blocks = side->blocks;
    if (side->blocks > 0 && !side_is_listed(side)) {
        view_even_blocks(group->coll, side, output, view);
    } else if (side->blocks > 0) {
        view_listed_blocks(group, side, output, descriptor);
    }
    if (buffer->residence.memory != MEMORY_DEVICE ||
        (view->in_scratch && !move_to_scratch(group, output, view, &pointer)) ||
        !is_mapped_by_others(group, output)) {
        return;
    }
    CUresult result = onc_export_acquire(group->coll->start.gpu, &pointer, &descriptor->export);
    reason_t reason =
        result == ONC_ERROR_NO_SHARED_MEMORY ? REASON_NO_SHARED_MEMORY : REASON_NO_IPC;
    if (collective_try(group->coll, result, reason, "Exporting a buffer")) {
        group->exports[group->export_count++] = descriptor->export;
    }
}

/* A request is left out, since staging would keep it from running while the program computes. */
static bool is_too_new_to_map(const group_t *group, const buffer_t *buffer)
{
    const call_t *call = &group->coll->call;
    const residence_t *residence = &buffer->residence;
    return residence->memory == MEMORY_DEVICE && residence->pointer.context != NULL &&
           residence->pointer.exportable && group->may_stage_new && call->form == FORM_BLOCKING &&
           group->team->member_count > 1 && call->common_bytes < settings.scratch_min_bytes &&
           onc_export_is_premature(&residence->pointer, call->common_bytes);
}

/*
 * Saves allocating scratch, or mapping a buffer, for a call that is quicker staged. One rank can
 * tell that only where all have blocks of one size.
 */
static reason_t why_stage(const group_t *group)
{
    const collective_t *coll = group->coll;
    if (patterns[coll->call.kind].uneven || coll->call.kind == KIND_ALLGATHERV ||
        settings_insist_on_gpu(&settings)) {
        return REASON_NONE;
    }
    if (coll->start.own.longest < least_through_scratch(&coll->start.own, &settings)) {
        return REASON_SMALL;
    }
    bool has_new_input = is_too_new_to_map(group, &coll->buffers.input);
    return is_too_new_to_map(group, &coll->buffers.output) || has_new_input ? REASON_NEW_BUFFER
                                                                            : REASON_NONE;
}

void describe_buffers(group_t *group)
{
    collective_t *coll = group->coll;
    descriptors_t *descriptors = &group->descriptors;
    descriptors->input.view.in_scratch = needs_scratch(group, &coll->buffers.input, false);
    descriptors->output.view.in_scratch = needs_scratch(group, &coll->buffers.output, true);
    if (group_uses_own_scratch(group)) {
        coll->start.own.flags |= PROPOSAL_SCRATCH;
        coll->start.needs_lock = true;
    }
    reason_t reason = why_stage(group);
    if (reason != REASON_NONE) {
        collective_decline(coll, reason, NULL, NULL);
        return;
    }
    /* Scratch needs the launch lock, so a leader that decides alone will decline the call. */
    if (!coll->start.leader_decides || !group_uses_own_scratch(group)) {
        describe(group, &coll->buffers.input, false, &descriptors->input);
        describe(group, &coll->buffers.output, true, &descriptors->output);
    }
}
