/*
 * NCCL's kernels cannot be withdrawn. So where another kernel may hold every multiprocessor, an
 * empty one of ours goes first. If even that does not start, the call is staged.
 */
#include "collectives/routes/nccl/state.h"

#include "runtime/util/clock.h"
#include "runtime/util/limits.h"

/* Staging changes a reduction's bits, so no ordinary kernel may cause that. */
static const uint64_t patience_for_bits = SECOND;

static CUresult launch_scout(group_t *group)
{
    onc_gpu_t *gpu = group->work.gpu;
    launcher_t launcher;
    ONC_IN_CONTEXT(gpu);
    group->flag = onc_flag_take(gpu, ONC_STREAM_SCOUTS, &group->copied);
    onc_launcher_open(&launcher, gpu, ONC_STREAM_SCOUTS, NULL);
    onc_claim_cover(&group->claim, &launcher);
    group->claim.cover.host_time = group->work.reduction != NULL
                                       ? patience_for_bits
                                       : group->coll->start.own.longest / HOST_BYTES_PER_NANOSECOND;
    ONC_TRY(onc_launcher_close(&launcher, group->flag.device_address));
    return group->flag.device_address == 0
               ? onc_claim_record_end(&group->claim, &group->copied, gpu, ONC_STREAM_SCOUTS)
               : CUDA_SUCCESS;
}

static CUresult poll_scout(group_t *group)
{
    CUresult result = onc_claim_poll(&group->claim, &group->copied);
    if (result != CUDA_ERROR_NOT_READY || !onc_claim_needs_relaunch(&group->claim)) {
        return result;
    }
    if (group->claim.way == CLAIM_BY_HOST) {
        return ONC_ERROR_BUSY;
    }
    group_end_copies(group);
    group->copying = true;
    ONC_TRY(launch_scout(group));
    return CUDA_ERROR_NOT_READY;
}

next_t nccl_scout(nccl_t *self)
{
    group_t *group = &self->group;
    collective_t *coll = group->coll;
    if (coll->start.trusts || (!group->copying && !onc_kernels_may_stall(group->work.gpu))) {
        return STATUS_DONE;
    }
    status_t status = collective_await_default_stream(coll);
    if (status != STATUS_DONE) {
        return status;
    }
    CUresult result = group->copying ? CUDA_SUCCESS : launch_scout(group);
    group->copying = true;
    result = result == CUDA_SUCCESS ? poll_scout(group) : result;
    if (result == CUDA_ERROR_NOT_READY) {
        return collective_spin(coll);
    }
    group_end_copies(group);
    return collective_try(coll, result, REASON_NO_KERNELS, "Launching a kernel") ? STATUS_DONE
                                                                                 : STATUS_DECLINED;
}
