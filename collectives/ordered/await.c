/* Making and freeing a stream communicator block, so they run the collectives' steps in a loop. */
#include "collectives/ordered/parts.h"

#include "collectives/call/messages.h"
#include "compat/ulfm.h"
#include "runtime/util/clock.h"

#include "opal/runtime/opal_progress.h"

#include <sched.h>

/* What MPI_Comm_free allows late ranks, after a failure or on top of coll_nccl_fail_after. */
static const uint64_t closing_grace = 10 * SECOND;

static bool is_overdue(const stream_comm_t *self, uint64_t waited)
{
    return self->closing && waited > closing_grace &&
           (self->failed || time_limit_has_passed(settings.fail_after, waited - closing_grace));
}

static status_t run_step(stream_comm_t *self, status_t (*step)(collective_t *coll, bool begin))
{
    channel_t *channel = &self->channel;
    uint64_t start = clock_now();
    status_t status = step(&self->coll, true);
    while (status == STATUS_AGAIN && !channel->failed && !is_overdue(self, clock_now() - start) &&
           compat_ulfm_error(self->comm) == MPI_SUCCESS) {
        opal_progress();
        channel_hear_failures(channel);
        sched_yield(); /* to NCCL's threads, which may share this rank's core */
        status = step(&self->coll, false);
    }
    return status;
}

bool await_step(stream_comm_t *self, status_t (*step)(collective_t *coll, bool begin))
{
    channel_t *channel = &self->channel;
    start_t *start = &self->coll.start;
    status_t status = channel->failed ? STATUS_FAILED : run_step(self, step);
    if (status == STATUS_DONE) {
        return true;
    }
    bool reports =
        status == STATUS_DECLINED ? start->all.reason_rank == self->rank : !self->closing;
    if (reports && start->cause.doing != NULL) {
        say("stream set-up", start->cause.doing, self->rank, onc_hostname(), start->cause.problem);
    }
    start->own = start->all = (proposal_t){.reason_rank = self->rank};
    start->cause = (cause_t){0};
    if (status != STATUS_DECLINED) {
        if (!channel->failed && compat_ulfm_error(self->comm) == MPI_SUCCESS) {
            channel_announce_failure(channel, 1, false);
        }
        channel_retire(channel, 1, REASON_BROKEN);
        agreement_cancel(&channel->agreement);
    }
    return false;
}

bool await_success(stream_comm_t *self, const char *doing, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        collective_decline(&self->coll, REASON_BROKEN, doing, onc_cuda_failure(result));
    }
    return await_step(self, collective_agree_to_continue);
}
