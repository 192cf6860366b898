/* The NCCL route: the lowest rank on each GPU joins NCCL and acts for the ranks on that GPU. */
#include "collectives/routes/route.h"

#include "collectives/routes/common/fragments.h"
#include "collectives/routes/nccl/native.h"
#include "collectives/routes/nccl/state.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/streams.h"

#include "ompi/runtime/mpiruntime.h"

#include <limits.h>
#include <sched.h>

DEFINE_ROUTE_STATE(nccl_t)

static const proposal_t blank;

/* NCCL does not say which CUDA error it met, but one from a kernel stays with the context. */
static status_t fail_with_nccl_error(nccl_t *self, const char *doing, ncclResult_t result)
{
    if (group_check(&self->group) == STATUS_FAILED) {
        return STATUS_FAILED;
    }
    return collective_fail(self->group.coll, doing, onc_nccl.ncclGetErrorString(result));
}

static status_t check_comm(nccl_t *self)
{
    ncclResult_t state = ncclSuccess;
    onc_nccl.ncclCommGetAsyncError(self->program.handle, &state);
    return state == ncclSuccess || state == ncclInProgress
               ? STATUS_DONE
               : fail_with_nccl_error(self, "NCCL", state);
}

static next_t fill(nccl_t *self)
{
    return then(fragment_advance(&self->group), NCCL_ARRIVE);
}

static next_t arrive(nccl_t *self)
{
    return then(fragment_arrive(&self->group, self->machine.entering),
                group_leads(&self->group) ? NCCL_CLAIM : STATUS_DONE);
}

static next_t claim(nccl_t *self)
{
    return group_claim(&self->group);
}

static next_t await_enqueue(nccl_t *self)
{
    program_t *program = &self->program;
    if (nccl_comm_has_job(self->comm)) {
        return STATUS_AGAIN;
    }
    if (program->nccl_result != ncclSuccess) {
        return fail_with_nccl_error(self, "An NCCL call", program->nccl_result);
    }
    return then(collective_check(self->group.coll, "Launching a kernel", program->cuda_result),
                NCCL_SOUND_OFF);
}

/* In the others, no rank can finish before all have launched. */
static bool lets_ranks_finish_early(kind_t kind)
{
    return kind != KIND_ALLREDUCE && kind != KIND_ALLGATHER && kind != KIND_ALLTOALL &&
           kind != KIND_REDUCE_SCATTER_BLOCK;
}

/* A rank's kernel can end before its last data has left, which on sockets may take long. */
static bool confirms(const collective_t *coll)
{
    return collective_confirms(coll) ||
           (settings.on_sockets && lets_ranks_finish_early(coll->call.kind));
}

/*
 * NCCL would keep a rank's data until a late rank launches, by when the first may have reset its
 * device. So ranks tell each other that they have launched, which they do while the kernels run.
 */
static next_t sound_off(nccl_t *self)
{
    collective_t *coll = self->group.coll;
    if (confirms(coll)) {
        return group_leads(&self->group) ? NCCL_AWAIT_KERNELS : NCCL_CONFIRM;
    }
    return then(lets_ranks_finish_early(coll->call.kind)
                    ? collective_agree(coll, self->machine.entering, &blank)
                    : STATUS_DONE,
                NCCL_AWAIT_KERNELS);
}

static next_t await_kernels(nccl_t *self)
{
    control_t *control = self->group.control;
    if (!control_flag_is_set(control)) {
        return collective_spin(self->group.coll);
    }
    if (!group_leads(&self->group)) {
        return NCCL_DRAIN;
    }
    if (check_comm(self) == STATUS_FAILED) {
        return STATUS_FAILED;
    }
    control_unclaim(control);
    if (fragment_is_last(&self->group)) {
        control_unmap(control);
    }
    return confirms(self->group.coll) ? NCCL_CONFIRM : NCCL_DRAIN;
}

/*
 * When one leader aborts NCCL, the others' kernels may end without an error and with wrong data.
 * So if a failure can be survived, nobody returns until every leader has said that it finished.
 */
static next_t confirm(nccl_t *self)
{
    return then(collective_agree(self->group.coll, self->machine.entering, &blank), NCCL_DRAIN);
}

static next_t drain(nccl_t *self)
{
    return fragment_advance(&self->group);
}

/* Other leaders may have launched even if this one has not, which invalidates the communicator. */
static next_t cancel(nccl_t *self)
{
    nccl_comm_t *comm = self->comm;
    if (comm == NULL || !self->group.coll->start.lock.held) {
        return NCCL_QUIESCE;
    }
    /* The job is about to end for this error. Until then, no rank may be given wrong data. */
    if (self->group.launched && !confirms(self->group.coll)) {
        ompi_mpi_abort(self->group.coll->call.comm, MPI_ERR_OTHER);
    }
    comm->cancelled = true;
    if (!self->group.launched) {
        nccl_comm_invalidate(comm);
        return NCCL_QUIESCE;
    }
    /* Such a job reads this call's state. It ends soon, because its calls are nonblocking. */
    if (nccl_comm_has_job(comm)) {
        return STATUS_AGAIN;
    }
    nccl_comm_drop(comm);
    return NCCL_QUIESCE;
}

static next_t quiesce(nccl_t *self)
{
    return group_quiesce(&self->group);
}

static STATE_TABLE(nccl_t) states[] = {
    /* propose */
    [NCCL_MAP] = {"map", nccl_map, TO(NCCL_SCOUT)},
    [NCCL_SCOUT] = {"scout", nccl_scout, 0},
    /* prepare */
    [NCCL_ALLOCATE] = {"allocate", nccl_allocate, TO(NCCL_FILL) | TO(NCCL_AWAIT_IDLE)},
    [NCCL_AWAIT_IDLE] = {"await idle", nccl_await_idle, FOREGROUND | TO(NCCL_AGREE_ON_IDLE)},
    [NCCL_AGREE_ON_IDLE] = {"agree on idle", nccl_agree_on_idle,
                            FOREGROUND | TO(NCCL_SHARE_ID) | TO(NCCL_CONNECT)},
    [NCCL_SHARE_ID] = {"share id", nccl_share_id, FOREGROUND | TO(NCCL_START)},
    [NCCL_START] = {"start", nccl_start, FOREGROUND | TO(NCCL_CONNECT)},
    [NCCL_CONNECT] = {"connect", nccl_connect, FOREGROUND | TO(NCCL_REHEARSE)},
    [NCCL_REHEARSE] = {"rehearse", nccl_rehearse, FOREGROUND | TO(NCCL_FILL)},
    [NCCL_FILL] = {"fill", fill, TO(NCCL_ARRIVE)},
    [NCCL_ARRIVE] = {"arrive", arrive, TO(NCCL_CLAIM)},
    [NCCL_CLAIM] = {"claim", claim, 0},
    /* enqueue */
    [NCCL_AWAIT_ENQUEUE] = {"await enqueue", await_enqueue, TO(NCCL_SOUND_OFF)},
    [NCCL_SOUND_OFF] = {"sound off", sound_off, TO(NCCL_AWAIT_KERNELS) | TO(NCCL_CONFIRM)},
    [NCCL_AWAIT_KERNELS] = {"await kernels", await_kernels, TO(NCCL_CONFIRM) | TO(NCCL_DRAIN)},
    [NCCL_CONFIRM] = {"confirm", confirm, TO(NCCL_DRAIN)},
    [NCCL_DRAIN] = {"drain", drain, 0},
    /* abort */
    [NCCL_CANCEL] = {"cancel", cancel, TO(NCCL_QUIESCE)},
    [NCCL_QUIESCE] = {"quiesce", quiesce, 0},
};

DEFINE_MACHINE(nccl_t, states, "nccl", self->group.coll)

static status_t run_from(collective_t *coll, nccl_state_t state)
{
    return machine_run(machine_enter(state_of(coll), state));
}

static bool serves(const channel_t *channel)
{
    (void)channel;
    return true;
}

/* Where ranks share a GPU, staging never wins: all would copy, while NCCL needs one launch. */
static size_t least_bytes(const proposal_t *all, const settings_t *with)
{
    return (all->flags & PROPOSAL_SHARES_GPU) == 0 ? with->nccl_min_bytes : 0;
}

/* These make one NCCL call, whether a rank's data goes through scratch or not. */
static bool needs_no_agreement(const call_t *call)
{
    reduction_t reduction;
    bool is_native = (call->kind == KIND_ALLREDUCE || call->kind == KIND_REDUCE) &&
                     call_reduction(call, &reduction) == REASON_NONE &&
                     find_native(reduction).exists;
    return (is_native || call->kind == KIND_BCAST) && call->common_bytes <= program_chunk_bytes(1);
}

static bool joins_nccl(const group_t *group)
{
    return group->control->attached && group_leads(group);
}

static status_t propose(collective_t *coll)
{
    group_t *group = &state_of(coll)->group;
    group_by_gpu(group, coll);
    group->fixed_leader = true;
    group->reaches_managed = true;
    if (joins_nccl(group) && proposal_allows_gpu(&coll->start.own)) {
        collective_try(coll, onc_streams_create_for_nccl(coll->start.gpu), REASON_NO_SCRATCH,
                       "Making streams");
    }
    group_post(group);
    coll->start.needs_lock |= joins_nccl(group);
    return run_from(coll, NCCL_MAP);
}

static void locked(collective_t *coll, proposal_t *proposal)
{
    nccl_t *self = state_of(coll);
    if (!joins_nccl(&self->group)) {
        return;
    }
    if (nccl_could_meet_another(coll) && reason_outranks(REASON_OWN_NCCL, proposal->reason)) {
        proposal->reason = REASON_OWN_NCCL;
    }
    /* Data that has yet to leave would be lost if the communicator made way for another. */
    if (nccl_comms_are_at_limit() && !channel_agrees_in_memory(coll->channel) &&
        !assertion_relies_on(coll->channel->team.leaders)) {
        proposal->flags |= PROPOSAL_CONFIRM;
    }
    nccl_comm_t *comm = self->comm = nccl_comm_find(&coll->channel->team);
    proposal->resource_id = range_of(comm != NULL ? comm->id : 0);
    if (comm != NULL && self->mapped) {
        nccl_want_connections(&self->group.work, coll->start.own.longest, comm);
        proposal->flags |= connections_are_missing(&comm->connections) ? PROPOSAL_PENDING : 0;
    }
}

static status_t prepare(collective_t *coll)
{
    return run_from(coll, coll->start.more_fragments ? NCCL_ARRIVE : NCCL_ALLOCATE);
}

static status_t enqueue(collective_t *coll, onc_stream_t stream)
{
    nccl_t *self = state_of(coll);
    group_t *group = &self->group;
    if (!group_leads(group)) {
        return run_from(coll, NCCL_SOUND_OFF);
    }
    INVARIANT(coll->start.lock.held && self->comm != NULL);
    group->launched = true;
    group->work.stream = stream;
    self->program.work = group->work;
    self->program.flag = group->control->flag_address;
    self->program.comm = self->comm;
    self->program.longest = coll->start.all.longest;
    nccl_enqueue(&self->program);
    return run_from(coll, NCCL_AWAIT_ENQUEUE);
}

/* NCCL's network thread, and ours, get the cores that this rank is bound to and no others. */
static bool has_cores_to_spare(void)
{
    static atomic_int cores;
    cpu_set_t allowed;
    if (cores == 0) {
        cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : INT_MAX;
    }
    return cores > 2;
}

static status_t progress(collective_t *coll)
{
    if (!has_cores_to_spare()) {
        sched_yield();
    }
    return machine_run(state_of(coll));
}

static status_t check(collective_t *coll)
{
    nccl_t *self = state_of(coll);
    status_t status = group_check(&self->group);
    return status == STATUS_DONE && self->group.launched && self->comm->job == NULL
               ? check_comm(self)
               : status;
}

static status_t abort_route(collective_t *coll)
{
    return run_from(coll, NCCL_CANCEL);
}

static void release(collective_t *coll)
{
    if (state_of(coll)->is_counted) {
        onc_application.nccl_requests--;
    }
    group_release(&state_of(coll)->group);
}

const route_ops_t nccl_route = {.id = ROUTE_NCCL,
                                .state_bytes = sizeof(nccl_t),
                                .stream = ONC_STREAM_NCCL,
                                .ordered_stream = ONC_STREAM_NCCL_ORDERED,
                                .forced_by = FORCE_NCCL,
                                .serves = serves,
                                .needs_no_agreement = needs_no_agreement,
                                .least_bytes = least_bytes,
                                .propose = propose,
                                .locked = locked,
                                .prepare = prepare,
                                .enqueue = enqueue,
                                .progress = progress,
                                .check = check,
                                .abort = abort_route,
                                .release = release,
                                .stop = nccl_comms_stop};
