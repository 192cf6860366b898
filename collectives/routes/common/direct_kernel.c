/* The kernel of the shared and peer routes, on a rank that launches. */
#include "collectives/routes/common/direct.h"

#include "runtime/kernels/replay.h"

enum {
    SLICE_ALIGNMENT = 512 /* whole cache lines, and whole elements of every type */
};

/*
 * Each GPU takes a stretch of a reduction or a Bcast, so that all links carry alike. In other
 * collectives it sends its own ranks' blocks, which then cross one link and not two.
 */
static void take_slice(group_t *group)
{
    work_t *work = &group->work;
    if (work->reduction == NULL && work->kind != KIND_BCAST) {
        work->senders = group->coll->channel->node.ranks_on_own_gpu;
        return;
    }
    uint32_t lower_ranks = (UINT32_C(1) << group->control->self) - 1;
    uint64_t index = (uint64_t)__builtin_popcount(group->launchers & lower_ranks);
    uint64_t slices = (uint64_t)__builtin_popcount(group->launchers);
    uint64_t bytes = MIN(work->fragment.end, group->coll->start.all.longest) - work->fragment.begin;
    uint64_t share = roundup(howmany(bytes, slices), SLICE_ALIGNMENT);
    uint64_t begin = work->fragment.begin + index * share;
    work->slice = (span_t){begin, begin + share};
}

/* One kernel runs the collective, or this rank's slice of it, and then sets its flag. */
static CUresult launch_kernel(group_t *group)
{
    const work_t *work = &group->work;
    int count = work->team->member_count;
    launcher_t launcher;
    onc_launcher_open(&launcher, work->gpu, work->stream, work->reduction);
    if (group->claim.way != CLAIM_WAIVED) {
        onc_claim_cover(&group->claim, &launcher);
    }
    launcher.small_pages = work->small_pages;
    launcher.graph_after = GRAPH_AFTER;
    if (patterns[work->kind].neighbors) {
        neighbors_add_moves(work, &launcher);
    } else if (work->reduction == NULL) {
        work_add_local_moves(work, &launcher);
    } else if (patterns[work->kind].scans) {
        work_add_scan(work, &launcher, work_reduced_range(work), 0, count, 0);
    } else {
        uint64_t inputs[MOST_RANKS_PER_GPU];
        span_t range = work_reduced_range(work);
        work_inputs(work, range, 0, count, inputs);
        work_add_results(work, &launcher, range, inputs, (unsigned)count);
    }
    return onc_launcher_close(&launcher, group->control->flag_address);
}

static status_t launch(group_t *group)
{
    bool switched = onc_gpu_enter_to_launch(group->work.gpu);
    CUresult result = launch_kernel(group);
    onc_gpu_leave(switched);
    if (result != CUDA_SUCCESS) {
        return collective_fail(group->coll, "Launching a kernel", onc_cuda_failure(result));
    }
    if (group->claim.way == CLAIM_BY_HOST) {
        control_set_flag(group->control);
    }
    return STATUS_DONE;
}

status_t direct_launch(group_t *group, onc_stream_t stream)
{
    if (group->launchers != 0 && !group->pulls) {
        take_slice(group);
    }
    group->launched = true;
    group->work.stream = stream;
    return launch(group);
}

status_t direct_await_kernel(group_t *group)
{
    if (control_has_finished(group->control, group->control->self)) {
        onc_claim_end(&group->claim, true);
        return STATUS_DONE;
    }
    if (onc_claim_needs_relaunch(&group->claim) && launch(group) == STATUS_FAILED) {
        return STATUS_FAILED;
    }
    return collective_spin(group->coll);
}
