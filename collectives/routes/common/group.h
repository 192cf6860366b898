/*
 * What the GPU routes have in common. The ranks on one GPU, or on the peer route all ranks, are a
 * group: its members describe their buffers in the control block, and its leader maps them and
 * queues the work for all. If several members launch, each does what is said here of the leader.
 */
#ifndef ONC_ROUTES_COMMON_GROUP_H
#define ONC_ROUTES_COMMON_GROUP_H

#include "collectives/routes/collective.h"
#include "collectives/routes/common/work.h"
#include "runtime/cuda/idle.h"
#include "runtime/memory/scratch.h"
#include "runtime/transfer/claim.h"
#include "runtime/transfer/flags.h"

#include <sys/param.h>

typedef struct {
    /* The route sets these. */
    collective_t *coll;
    const team_t *team;
    control_t *control;
    uint32_t launchers; /* a bit for each member that takes a slice, or 0 if the leader does all */
    bool fixed_leader;  /* so that nobody needs to map the leader's buffers */
    bool pulls;         /* every member launches, and writes only its own output */
    bool may_stage_new; /* staging gives the route's bits, so a small call need not map anything */
    bool reaches_managed; /* the route's completion also covers managed pages on the host */

    descriptors_t descriptors;
    int exports[2], export_count;
    work_t work;
    bool found_busy; /* set-up is tried once more, after the default stream */
    bool launched;   /* this rank has work on work.stream that has not been seen to end */
    bool copying;    /* between scratch and the caller's buffers, until `copied` */
    onc_event_t copied;
    onc_claim_t claim;  /* of those copies, or of the collective's own kernel */
    launch_flag_t flag; /* that `copied` watches, if any */
} group_t;

/* The ranks on this rank's GPU. */
static inline void group_by_gpu(group_t *group, collective_t *coll)
{
    group->coll = coll;
    group->team = &coll->channel->team;
    group->control = &coll->channel->control;
}

static inline bool group_leads(const group_t *group)
{
    return control_leads(group->control);
}

static inline bool group_launches(const group_t *group)
{
    return group->launchers != 0 ? (group->launchers >> group->control->self & 1) != 0
                                 : group_leads(group);
}

static inline bool group_uses_own_scratch(const group_t *group)
{
    return group->descriptors.input.view.in_scratch || group->descriptors.output.view.in_scratch;
}

/* The most blocks that any rank has on one side of the call. */
static inline int most_blocks(const pattern_t *pattern, const team_t *team)
{
    if (pattern->neighbors) {
        return team->most_neighbors;
    }
    return pattern->sends_each || pattern->receives_each ? team->size : 1;
}

/* The bytes of each block that fit in scratch at once. */
static inline uint64_t group_fragment_bytes(const group_t *group)
{
    return onc_scratch_share(MAX(1, most_blocks(&patterns[group->coll->call.kind], group->team)));
}

/* Describes and exports this rank's buffers, or scratch in their place, and posts them. */
void group_post(group_t *group);

/* Waits for the members' posts. Done only on a leader that should now map them; else declined. */
status_t group_collect(group_t *group);

/* On the leader; call it until it is done. If it declines, this rank's proposal says why. */
status_t group_map(group_t *group);

/* On the leader: claims the launch. If a member has given up, its notice ends the wait. */
status_t group_claim(group_t *group);

/* Fails if a kernel has left an error in the context since this rank launched. */
status_t group_check(group_t *group);

/* After a failure: done when neither this rank's work nor its leader's is running. */
status_t group_quiesce(group_t *group);

/*
 * Drives launches that this rank can withdraw: `launch` makes them under `claim`, and has `copied`
 * watch their end. Call it until the result is not CUDA_ERROR_NOT_READY.
 */
CUresult group_run_own(group_t *group, CUresult (*launch)(group_t *group));

/* Gives back what `copying` holds. */
void group_end_copies(group_t *group);

void group_release(group_t *group);

/* describe.c */

/* What cannot be described or exported becomes a reason in this rank's proposal. */
void describe_buffers(group_t *group);

#endif
