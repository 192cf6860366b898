/*
 * Most calls need no agreement of their own: members post, the leader checks the posts and
 * launches, and all spin on its completion flag. If the leader declines, as it does for a call that
 * needs scratch or slices, the engine runs a full agreement and comes back by way of DIRECT_MAP and
 * DIRECT_FILL.
 */
#include "collectives/routes/common/direct.h"

#include "collectives/agree/decision.h"
#include "collectives/routes/common/fragments.h"
#include "collectives/routes/common/group.h"
#include "runtime/util/clock.h"

typedef enum {
    /* When the leader decides. */
    DIRECT_REPORT_READY,
    DIRECT_LEAD,
    DIRECT_DECLINE,
    DIRECT_AWAIT_READY,
    DIRECT_FOLLOW,
    DIRECT_HEAD_START,
    /* With a full agreement. */
    DIRECT_MAP,
    DIRECT_FILL,
    DIRECT_ARRIVE,
    DIRECT_AWAIT_LEADER,
    DIRECT_AWAIT_SLICES,
    /* Both. */
    DIRECT_CLAIM,
    DIRECT_AWAIT_KERNEL,
    DIRECT_DRAIN,
    DIRECT_QUIESCE
} direct_state_t;

DEFINE_ROUTE_STATE(direct_t)

enum {
    /* Above this the kernel outlasts a switch between processes, and more mappings do not pay. */
    LARGEST_HANDED_OVER = 16 << 20
};

/* A rank that keeps arriving this long after all the others takes over the launch. */
static const uint64_t handover_lateness = 50 * MICROSECOND;
static const uint64_t head_start = 10 * MICROSECOND;

/* The leader need not wait for its default stream here, because its launch will. */
static next_t report_ready(direct_t *self)
{
    bool leads = group_leads(&self->group);
    status_t status = leads ? STATUS_DONE : collective_await_default_stream(self->group.coll);
    if (status == STATUS_DONE) {
        control_report_ready(self->group.control);
    }
    return then(status, leads ? DIRECT_LEAD : DIRECT_FOLLOW);
}

/* The leader checks and maps while the others look at their default streams. */
static next_t lead(direct_t *self)
{
    start_t *start = &self->group.coll->start;
    if (!control_collect(self->group.control, &start->all)) {
        return collective_spin(self->group.coll);
    }
    if (decide(&start->all).action != ACTION_GPU || runs_in_fragments(&self->group) ||
        start->all.longest > self->longest_led) {
        return DIRECT_DECLINE;
    }
    status_t status = group_map(&self->group);
    if (status == STATUS_DECLINED) {
        proposal_merge(&start->all, &start->own);
        return DIRECT_DECLINE;
    }
    return then(status, DIRECT_AWAIT_READY);
}

static next_t decline(direct_t *self)
{
    collective_t *coll = self->group.coll;
    control_t *control = self->group.control;
    control_unmap(control);
    /* A member that has given up would not join a staged call. Its notice says for which call. */
    if (control_is_abandoned(control) && coll->channel->last_call == 0) {
        return STATUS_AGAIN;
    }
    control_announce_decline(control, &coll->start.all);
    return STATUS_DECLINED;
}

/*
 * Without MPS, processes get the GPU in time slices, and a switch costs ten times a small
 * collective. A rank that is ready well after the others has probably just used the GPU, and so
 * still has it.
 */
static int choose_launcher(const direct_t *self)
{
    const group_t *group = &self->group;
    if (self->route != ROUTE_SHARED || group->coll->start.all.longest > LARGEST_HANDED_OVER) {
        return group->control->leader;
    }
    return control_choose_launcher(group->control, handover_lateness);
}

static next_t await_ready(direct_t *self)
{
    collective_t *coll = self->group.coll;
    control_t *control = self->group.control;
    /* While the others ask about theirs. */
    status_t status = onc_kernels_may_stall(self->group.work.gpu)
                          ? collective_await_default_stream(coll)
                          : STATUS_DONE;
    if (status != STATUS_DONE) {
        return status;
    }
    if (!control_is_ready(control)) {
        return collective_spin(coll);
    }
    int launcher = choose_launcher(self);
    /* Another rank's launch would not wait for this rank's default stream. */
    if (launcher == control->self ||
        default_stream_poll(&coll->start.default_stream) != CUDA_SUCCESS) {
        return DIRECT_CLAIM;
    }
    control_unmap(control);
    control_hand_over(control, launcher);
    return DIRECT_FOLLOW;
}

/* Until the kernel has ended, this member may still be asked to lead or to stage. */
static next_t follow(direct_t *self)
{
    collective_t *coll = self->group.coll;
    switch (control_poll_leader(self->group.control, &coll->start.all)) {
    case LEADER_DONE:
        return STATUS_DONE;
    case LEADER_DECLINED:
        return STATUS_DECLINED;
    case LEADER_HANDED_OVER:
        return DIRECT_LEAD;
    default:
        return collective_spin(coll);
    }
}

/*
 * A launcher that came late has probably waited for the GPU, as ranks do that each run a kernel
 * between calls. It saves them all a switch if it gets its next kernel in before theirs.
 */
static next_t give_head_start(direct_t *self)
{
    if (self->machine.entering) {
        if (!control_leader_was_late(self->group.control)) {
            return STATUS_DONE;
        }
        self->head_start_end = clock_now() + head_start;
    }
    return clock_now() < self->head_start_end ? collective_spin(self->group.coll) : STATUS_DONE;
}

/* The leader joins the agreement only when it has mapped the buffers, or knows that it cannot. */
static next_t map(direct_t *self)
{
    status_t status = group_collect(&self->group);
    return status == STATUS_DONE ? group_map(&self->group) : status;
}

static next_t fill(direct_t *self)
{
    return then(fragment_advance(&self->group), DIRECT_ARRIVE);
}

static next_t arrive(direct_t *self)
{
    return then(fragment_arrive(&self->group, self->machine.entering),
                group_launches(&self->group) ? DIRECT_CLAIM : STATUS_DONE);
}

static next_t await_leader(direct_t *self)
{
    proposal_t unused;
    bool done = control_poll_leader(self->group.control, &unused) == LEADER_DONE;
    return done ? DIRECT_DRAIN : STATUS_AGAIN;
}

static next_t await_slices(direct_t *self)
{
    group_t *group = &self->group;
    status_t status = group_launches(group) ? direct_await_kernel(group) : STATUS_DONE;
    if (status == STATUS_DONE && !control_flags_are_set(group->control, group->launchers)) {
        return collective_spin(group->coll);
    }
    return then(status, DIRECT_DRAIN);
}

static next_t claim(direct_t *self)
{
    group_t *group = &self->group;
    status_t status = STATUS_DONE;
    if (group->coll->start.default_stream.state == DEFAULT_STREAM_CLEAR ||
        !onc_claim_waive(&group->claim, group->work.gpu)) {
        onc_claim_end(&group->claim, false);
        status = collective_await_default_stream(group->coll);
    }
    return status == STATUS_DONE ? group_claim(group) : status;
}

static next_t await_kernel(direct_t *self)
{
    return then(direct_await_kernel(&self->group), DIRECT_DRAIN);
}

static next_t drain(direct_t *self)
{
    return fragment_advance(&self->group);
}

static next_t quiesce(direct_t *self)
{
    return group_quiesce(&self->group);
}

static STATE_TABLE(direct_t) states[] = {
    /* propose */
    [DIRECT_MAP] = {"map", map, 0},
    /* prepare */
    [DIRECT_REPORT_READY] = {"report ready", report_ready, TO(DIRECT_LEAD) | TO(DIRECT_FOLLOW)},
    [DIRECT_LEAD] = {"lead", lead, TO(DIRECT_AWAIT_READY) | TO(DIRECT_DECLINE)},
    [DIRECT_DECLINE] = {"decline", decline, 0},
    [DIRECT_AWAIT_READY] = {"await ready", await_ready, TO(DIRECT_CLAIM) | TO(DIRECT_FOLLOW)},
    [DIRECT_FOLLOW] = {"follow", follow, TO(DIRECT_LEAD)},
    [DIRECT_FILL] = {"fill", fill, TO(DIRECT_ARRIVE)},
    [DIRECT_ARRIVE] = {"arrive", arrive, TO(DIRECT_CLAIM)},
    [DIRECT_CLAIM] = {"claim", claim, 0},
    /* enqueue */
    [DIRECT_AWAIT_KERNEL] = {"await kernel", await_kernel, TO(DIRECT_DRAIN)},
    [DIRECT_AWAIT_LEADER] = {"await leader", await_leader, TO(DIRECT_DRAIN)},
    [DIRECT_AWAIT_SLICES] = {"await slices", await_slices, TO(DIRECT_DRAIN)},
    [DIRECT_DRAIN] = {"drain", drain, 0},
    [DIRECT_HEAD_START] = {"head start", give_head_start, 0},
    /* abort */
    [DIRECT_QUIESCE] = {"quiesce", quiesce, 0},
};

DEFINE_MACHINE(direct_t, states, route_names[self->route], self->group.coll)

static status_t run_from(collective_t *coll, direct_state_t state)
{
    return machine_run(machine_enter(state_of(coll), state));
}

status_t direct_propose(collective_t *coll)
{
    state_of(coll)->group.may_stage_new = true;
    group_post(&state_of(coll)->group);
    return coll->start.leader_decides ? STATUS_DONE : run_from(coll, DIRECT_MAP);
}

status_t direct_prepare(collective_t *coll)
{
    if (coll->start.leader_decides) {
        return run_from(coll, DIRECT_REPORT_READY);
    }
    return run_from(coll, coll->start.more_fragments ? DIRECT_ARRIVE : DIRECT_FILL);
}

status_t direct_enqueue(collective_t *coll, onc_stream_t stream)
{
    group_t *group = &state_of(coll)->group;
    bool sliced = group->launchers != 0;
    if (!group_launches(group)) {
        direct_state_t wait = coll->start.leader_decides ? DIRECT_HEAD_START : DIRECT_AWAIT_LEADER;
        return run_from(coll, sliced ? DIRECT_AWAIT_SLICES : wait);
    }
    return direct_launch(group, stream) == STATUS_DONE
               ? run_from(coll, sliced ? DIRECT_AWAIT_SLICES : DIRECT_AWAIT_KERNEL)
               : STATUS_FAILED;
}

status_t direct_progress(collective_t *coll)
{
    return machine_run(state_of(coll));
}

status_t direct_check(collective_t *coll)
{
    return group_check(&state_of(coll)->group);
}

status_t direct_abort(collective_t *coll)
{
    return run_from(coll, DIRECT_QUIESCE);
}

void direct_release(collective_t *coll)
{
    group_release(&state_of(coll)->group);
}
