#include "collectives/routes/common/group.h"

#include "compat/ulfm.h"
#include "runtime/ipc/exports.h"
#include "runtime/kernels/replay.h"

static bool default_stream_is_clear(const group_t *group)
{
    return group->coll->start.default_stream.state == DEFAULT_STREAM_CLEAR;
}

/* Both steps need an idle context, and are done only once. */
static CUresult load_kernels(const group_t *group)
{
    onc_gpu_t *gpu = group->work.gpu;
    CUresult result = onc_module_load(gpu);
    if (result == CUDA_SUCCESS && default_stream_is_clear(group)) {
        onc_replays_reserve(gpu);
    }
    return result;
}

void group_post(group_t *group)
{
    collective_t *coll = group->coll;
    control_t *control = group->control;
    group->work =
        (work_t){.kind = coll->call.kind,
                 .root = coll->call.root,
                 .reduction = patterns[coll->call.kind].reduces ? &coll->start.reduction : NULL,
                 .team = group->team,
                 .members = control->views,
                 .fragment = {0, UINT64_MAX},
                 .slice = {0, UINT64_MAX},
                 .senders = UINT32_MAX,
                 .gpu = coll->start.gpu};
    if (proposal_allows_gpu(&coll->start.own)) {
        /* Any rank may be asked to launch later, when its context may well be busy. */
        if (default_stream_is_clear(group)) {
            load_kernels(group);
        }
        describe_buffers(group);
        if (patterns[coll->call.kind].neighbors && !edges_publish(control, coll->call.comm)) {
            collective_decline(coll, REASON_NO_SHARED_MEMORY, "Listing the neighbours",
                               "the segment is full");
        }
    }
    if (control->allocated) {
        control_post(control, &coll->start.own, &group->descriptors);
    }
}

status_t group_collect(group_t *group)
{
    proposal_t members;
    if (!group->control->attached || !group_launches(group)) {
        return STATUS_DECLINED;
    }
    if (!control_collect(group->control, &members)) {
        return STATUS_AGAIN;
    }
    return proposal_allows_gpu(&members) && !range_differs(members.signature) ? STATUS_DONE
                                                                              : STATUS_DECLINED;
}

/* The modules below decide what a mismatch means here; they allow spare room in a receive. */
static bool sizes_match(group_t *group)
{
    work_t *work = &group->work;
    if (patterns[work->kind].neighbors) {
        work->edges = edges_of(group->control, group->coll->call.comm);
        return neighbors_match(work);
    }
    sizes_t sizes = work_compare_sizes(work);
    if (sizes == SIZES_CLASH) {
        group->coll->start.own.flags |= PROPOSAL_SIZES_DIFFER;
    }
    return sizes == SIZES_MATCH;
}

status_t group_map(group_t *group)
{
    collective_t *coll = group->coll;
    /* Work that the call has to wait for anyway is no reason to stage it. */
    if (group->found_busy || !onc_module_is_loaded(group->work.gpu)) {
        status_t status = collective_await_default_stream(coll);
        if (status != STATUS_DONE) {
            return status;
        }
    }
    if (!collective_try(coll, load_kernels(group), REASON_NO_KERNELS, "Loading the kernels")) {
        return STATUS_DECLINED;
    }
    CUresult result = control_map(group->control, group->work.gpu);
    if (result == ONC_ERROR_BUSY && !default_stream_is_clear(group)) {
        control_unmap(group->control);
        group->found_busy = true;
        return STATUS_AGAIN;
    }
    if (!collective_try(coll, result, REASON_NO_IPC, "Mapping a buffer")) {
        return STATUS_DECLINED;
    }
    group->work.small_pages = group->control->small_pages;
    if (!sizes_match(group)) {
        return collective_decline(coll, REASON_UNEQUAL_ENDS, NULL, NULL);
    }
    for (int i = 0; group->pulls && i < group->control->count; i++) {
        if (i != group->control->self) {
            group->control->views[i].output.blocks = 0;
        }
    }
    return STATUS_DONE;
}

status_t group_claim(group_t *group)
{
    return control_claim(group->control) ? STATUS_DONE : STATUS_AGAIN;
}

status_t group_check(group_t *group)
{
    CUresult fault = group->launched ? onc_context_fault(group->work.gpu) : CUDA_SUCCESS;
    return collective_check(group->coll, "A kernel", fault);
}

static bool is_running(const group_t *group, onc_stream_t stream)
{
    return onc_stream_state(group->work.gpu, stream) == CUDA_ERROR_NOT_READY;
}

status_t group_quiesce(group_t *group)
{
    control_t *control = group->control;
    if ((group_uses_own_scratch(group) && is_running(group, ONC_STREAM_KERNELS)) ||
        (group->launched && is_running(group, group->work.stream))) {
        return STATUS_AGAIN;
    }
    if (!control->attached) {
        return STATUS_DONE;
    }
    control_unclaim(control);
    for (int i = 0; i < control->count; i++) {
        if (control_may_write(control, i) &&
            !compat_ulfm_is_dead(group->coll->call.comm, group->team->members[i])) {
            return STATUS_AGAIN;
        }
    }
    return STATUS_DONE;
}

CUresult group_run_own(group_t *group, CUresult (*launch)(group_t *group))
{
    if (!group->copying) {
        group->copying = true;
        ONC_TRY(launch(group));
    }
    CUresult result = onc_claim_poll(&group->claim, &group->copied);
    if (result == CUDA_ERROR_NOT_READY && onc_claim_needs_relaunch(&group->claim)) {
        onc_event_clear(&group->copied);
        onc_flag_give_back(group->work.gpu, &group->flag);
        ONC_TRY(launch(group));
        result = onc_claim_poll(&group->claim, &group->copied);
    }
    if (result == CUDA_SUCCESS) {
        group_end_copies(group);
    }
    return result;
}

void group_end_copies(group_t *group)
{
    onc_claim_end(&group->claim, false);
    if (group->copying) {
        group->copying = false;
        onc_event_clear(&group->copied);
        onc_flag_give_back(group->work.gpu, &group->flag);
    }
}

void group_release(group_t *group)
{
    group_end_copies(group);
    control_unmap(group->control);
    while (group->export_count > 0) {
        onc_export_release(group->exports[--group->export_count]);
    }
}
