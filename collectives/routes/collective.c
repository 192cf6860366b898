#include "collectives/routes/collective.h"

#include "runtime/cuda/idle.h"
#include "runtime/util/invariant.h"

#include "opal/util/proc.h"

status_t collective_decline(collective_t *coll, reason_t reason, const char *doing,
                            const char *problem)
{
    if (reason_outranks(reason, coll->start.own.reason)) {
        coll->start.own.reason = reason;
        coll->start.cause = (cause_t){doing, problem};
    }
    return STATUS_DECLINED;
}

bool collective_try(collective_t *coll, CUresult result, reason_t reason, const char *doing)
{
    if (result == ONC_ERROR_BUSY) {
        collective_decline(coll, REASON_GPU_BUSY, NULL, NULL);
    } else if (result == ONC_ERROR_NO_HOOKS) {
        collective_decline(coll, REASON_NO_HOOKS, "Hooking the driver", onc_cuda_failure(result));
    } else if (result != CUDA_SUCCESS) {
        collective_decline(coll, reason, doing, onc_cuda_failure(result));
    }
    return result == CUDA_SUCCESS;
}

status_t collective_fail(collective_t *coll, const char *doing, const char *problem)
{
    coll->start.cause = (cause_t){doing, problem};
    return STATUS_FAILED;
}

status_t collective_check(collective_t *coll, const char *doing, CUresult result)
{
    switch (result) {
    case CUDA_SUCCESS:
        return STATUS_DONE;
    case CUDA_ERROR_NOT_READY:
        return STATUS_AGAIN;
    default:
        return collective_fail(coll, doing, onc_cuda_failure(result));
    }
}

status_t collective_await_default_stream(collective_t *coll)
{
    return collective_check(coll, "Waiting for the default stream",
                            default_stream_poll(&coll->start.default_stream));
}

bool collective_takes_turns(const collective_t *coll)
{
    int devices = 0;
    if (buffers_gpu(&coll->buffers)->under_mps) {
        return false;
    }
    if (coll->start.has_ticket && coll->channel->gpu != NULL) {
        return coll->channel->team.member_count > 1;
    }
    ONC_CUDA(cuDeviceGetCount, &devices);
    return (int)opal_process_info.num_local_peers >= devices;
}

static status_t check_agreement(collective_t *coll, bool begun, status_t status)
{
    if (status != STATUS_FAILED) {
        return status;
    }
    return collective_fail(coll, "Agreeing with the other ranks",
                           begun ? "a message could not be delivered" : "out of host memory");
}

status_t collective_agree(collective_t *coll, bool begin, const proposal_t *proposal)
{
    INVARIANT(coll->start.has_ticket);
    agreement_t *agreement = &coll->channel->agreement;
    bool begun = !begin || agreement_begin(agreement, proposal);
    status_t status = begun ? agreement_test(agreement) : STATUS_FAILED;
    coll->start.waits_in_memory = status == STATUS_AGAIN && agreement_waits_in_memory(agreement);
    return check_agreement(coll, begun, status);
}

status_t collective_agree_to_continue(collective_t *coll, bool begin)
{
    status_t status = collective_agree(coll, begin, &coll->start.own);
    if (status != STATUS_DONE) {
        return status;
    }
    proposal_merge(&coll->start.all, agreement_result(&coll->channel->agreement));
    return coll->start.all.reason != REASON_NONE ? STATUS_DECLINED : STATUS_DONE;
}

status_t collective_wire_up(collective_t *coll, bool begin)
{
    onc_gpu_t *gpu = coll->start.gpu;
    status_t status = collective_exchange(coll, !begin || wireup_begin(coll->channel, gpu));
    return status != STATUS_DONE || wireup_finish(coll->channel, gpu)
               ? status
               : collective_fail(coll, "Grouping the ranks by GPU", "out of host memory");
}

status_t collective_exchange(collective_t *coll, bool begun)
{
    exchange_t *exchange = &coll->channel->agreement.exchange;
    return check_agreement(coll, begun, begun ? exchange_test(exchange) : STATUS_FAILED);
}

void collective_release_channel(collective_t *coll)
{
    if (coll->start.has_ticket) {
        coll->start.has_ticket = false;
        channel_release(coll->channel);
    }
}
