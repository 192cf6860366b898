/* The steps that come before a first launch. If one leader cannot do them, all ranks stage. */
#include "collectives/routes/nccl/state.h"

#include "collectives/call/messages.h"
#include "collectives/routes/common/fragments.h"
#include "collectives/routes/nccl/failures.h"
#include "collectives/routes/nccl/native.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/util/clock.h"
#include "runtime/util/hash.h"

enum {
    MOST_FAILED_STARTS = 3 /* by different communicators */
};

/* A reduction that NCCL lacks is made of other calls, and so counts as a kind of its own. */
static uint64_t subject_of(const collective_t *coll, reason_t reason)
{
    kind_t kind = coll->call.kind;
    const int call[] = {(int)kind,
                        patterns[kind].reduces && find_native(coll->start.reduction).exists};
    uint64_t leaders = coll->channel->team.leaders;
    return reason == REASON_NCCL_FAILED ? leaders : hash_more(leaders, call, sizeof call);
}

static unsigned recent_failures(const collective_t *coll, reason_t reason)
{
    return nccl_failures_exist() ? nccl_failures_count(subject_of(coll, reason), clock_now()) : 0;
}

/*
 * Ranks launch a request's kernel at different points of the program. If that has NCCL kernels of
 * its own, two ranks could launch the two in opposite orders, and each wait for the other. It may
 * start NCCL later if we are sure to notice that and to finish the request first.
 */
bool nccl_could_meet_another(const collective_t *coll)
{
    bool can_finish_first =
        onc_cuda.cuKernelGetName != NULL &&
        (agreement_is_in_memory(&coll->channel->agreement) || opal_using_threads());
    return coll->call.form != FORM_BLOCKING &&
           (onc_application.has_started_nccl || (onc_nccl_was_loaded && !can_finish_first));
}

static status_t load_nccl(collective_t *coll)
{
    if ((coll->channel->route_memory & NCCL_CANNOT_START) != 0 ||
        recent_failures(coll, REASON_NCCL_FAILED) >= MOST_FAILED_STARTS) {
        return collective_decline(coll, REASON_NCCL_FAILED, NULL, NULL);
    }
    if (recent_failures(coll, REASON_NCCL_REFUSED) > 0) {
        return collective_decline(coll, REASON_NCCL_REFUSED, NULL, NULL);
    }
    if (!coll->start.gpu->primary) {
        return collective_decline(coll, REASON_OWN_CONTEXT, NULL, NULL);
    }
    const char *problem = onc_nccl_load(settings.library);
    if (problem != NULL) {
        return collective_decline(coll, REASON_NO_NCCL, "Loading NCCL", problem);
    }
    if (nccl_could_meet_another(coll)) {
        return collective_decline(coll, REASON_OWN_NCCL, NULL, NULL);
    }
    if (!nccl_partials_fit(&coll->channel->team) || !nccl_rehearsal_fits(&coll->channel->team)) {
        return collective_decline(coll, REASON_NO_SCRATCH, "Dividing scratch",
                                  "it is too small for this many ranks");
    }
    return STATUS_DONE;
}

/* A leader joins the agreement only when it has mapped its group's buffers, or knows it cannot. */
next_t nccl_map(nccl_t *self)
{
    if (self->group.coll->call.form != FORM_BLOCKING && !self->is_counted) {
        self->is_counted = true;
        onc_application.nccl_requests++;
    }
    status_t status = group_collect(&self->group);
    status = status == STATUS_DONE ? load_nccl(self->group.coll) : status;
    status = status == STATUS_DONE ? group_map(&self->group) : status;
    self->mapped = status == STATUS_DONE;
    return then(status, NCCL_SCOUT);
}

/* Whether partial results need scratch depends on all ranks' buffers, so it is agreed on apart. */
static status_t allocate_partials(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    if (self->machine.entering && group_leads(&self->group)) {
        collective_try(coll,
                       onc_scratch_get(coll->start.gpu, SCRATCH_PARTIALS, &self->program.partials),
                       REASON_NO_SCRATCH, "Allocating scratch");
    }
    if ((coll->channel->route_memory & NCCL_HAS_PARTIALS) != 0 || coll->start.trusts) {
        return STATUS_DONE;
    }
    status_t status = collective_agree_to_continue(coll, self->machine.entering);
    coll->channel->route_memory |= status == STATUS_DONE ? NCCL_HAS_PARTIALS : 0;
    return status;
}

static bool all_have_comm(const proposal_t *all)
{
    return all->resource_id.most != 0 && !range_differs(all->resource_id);
}

next_t nccl_allocate(nccl_t *self)
{
    const proposal_t *all = &self->group.coll->start.all;
    program_t *program = &self->program;
    program->work = self->group.work;
    program->any_scratch = runs_in_fragments(&self->group);
    program->any_unaligned = (all->flags & PROPOSAL_UNALIGNED) != 0;
    bool is_ready = all_have_comm(all) && (all->flags & PROPOSAL_PENDING) == 0;
    return then(nccl_needs_partials(program) ? allocate_partials(self) : STATUS_DONE,
                is_ready ? NCCL_FILL : NCCL_AWAIT_IDLE);
}

/* NCCL loads kernels as it starts and frees memory if it fails. Both wait for the whole context. */
next_t nccl_await_idle(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    if (!group_leads(&self->group)) {
        return NCCL_AGREE_ON_IDLE;
    }
    status_t status = collective_await_default_stream(coll);
    if (status == STATUS_DONE) {
        if (nccl_could_meet_another(coll)) {
            collective_decline(coll, REASON_OWN_NCCL, NULL, NULL);
        }
        ONC_KEEP_IDLE(coll->start.gpu, ONC_FOR_SET_UP);
        CUresult result =
            is_idle ? onc_scratch_get(coll->start.gpu, SCRATCH_PARTIALS, &self->program.partials)
                    : ONC_ERROR_BUSY;
        collective_try(coll, result, REASON_NO_SCRATCH, "Allocating scratch");
        if (result == CUDA_SUCCESS) {
            nccl_test_peer_access(coll);
        }
    }
    return then(status, NCCL_AGREE_ON_IDLE);
}

next_t nccl_agree_on_idle(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    status_t status = collective_agree_to_continue(coll, self->machine.entering);
    return then(status, all_have_comm(&coll->start.all) ? NCCL_CONNECT : NCCL_SHARE_ID);
}

next_t nccl_share_id(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    self->comm = NULL;
    status_t status = nccl_exchange_id(coll, self->machine.entering);
    if (status == STATUS_DONE && group_leads(&self->group)) {
        self->comm = nccl_join(coll, true);
    }
    return then(status, NCCL_START);
}

/* After any error NCCL must be aborted; the next call that it can serve starts it again. */
static status_t await_jobs(nccl_t *self, reason_t reason, const char *doing)
{
    collective_t *coll = self->group.coll;
    status_t status = nccl_await_jobs(coll, self->comm, &self->jobs, reason, doing);
    if (status != STATUS_DECLINED) {
        return status;
    }
    if (self->comm != NULL) {
        nccl_comm_invalidate(self->comm);
        self->comm = NULL;
    }
    if (coll->start.all.reason == REASON_GPU_BUSY) {
        return STATUS_DECLINED;
    }
    if (group_leads(&self->group)) {
        nccl_failures_note(subject_of(coll, reason), clock_now());
    }
    coll->channel->route_memory |= reason == REASON_NCCL_FAILED ? NCCL_CANNOT_START : 0;
    return STATUS_DECLINED;
}

next_t nccl_start(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    status_t status = await_jobs(self, REASON_NCCL_FAILED, "ncclCommInitRankConfig");
    if (status == STATUS_DONE) {
        log_detail("%s: NCCL is running on %d GPUs", call_communicator_name(&coll->call),
                   coll->channel->team.groups);
    }
    return then(status, NCCL_CONNECT);
}

next_t nccl_connect(nccl_t *self)
{
    nccl_comm_t *comm = self->comm;
    if (self->machine.entering && comm != NULL) {
        nccl_want_connections(&self->group.work, self->group.coll->start.own.longest, comm);
        nccl_rehearsal_start(comm, comm->parent, self->program.partials);
    }
    return then(await_jobs(self, REASON_NCCL_REFUSED, "Connecting"), NCCL_REHEARSE);
}

/*
 * The child finds the connections made, but in its first call over the ring it still waits for all
 * ranks. So it begins only when the parent has succeeded everywhere.
 */
next_t nccl_rehearse(nccl_t *self)
{
    nccl_comm_t *comm = self->comm;
    if (self->machine.entering && comm != NULL) {
        nccl_rehearsal_start(comm, comm->child, self->program.partials);
    }
    status_t status = await_jobs(self, REASON_NCCL_REFUSED, "A first NCCL call");
    if (status == STATUS_DONE && comm != NULL) {
        connections_confirm(&comm->connections);
    }
    return then(status, NCCL_FILL);
}
