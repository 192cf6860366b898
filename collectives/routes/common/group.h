/*
 * What the GPU routes have in common. The ranks on one GPU, or on the peer route all ranks, are a
 * group: its members describe their buffers in the control block, and its leader maps them and
 * queues the work for all. If several members launch, each does what is said here of the leader.
 */
#ifndef ONC_ROUTES_COMMON_GROUP_H
#define ONC_ROUTES_COMMON_GROUP_H

#include "collectives/routes/common/group_state.h"

/* Describes and exports this rank's buffers, or scratch in their place, and posts them. */
void group_post(group_t *group);

/* Waits for the members' posts. Done only on a leader that should now map them; else declined. */
status_t group_collect(group_t *group);

/* On the leader; call it until it is done. If it declines, this rank's proposal says why. */
status_t group_map(group_t *group);

/* Fails if a kernel has left an error in the context since this rank launched. */
status_t group_check(group_t *group);

/* After a failure: done when neither this rank's work nor its leader's is running. */
status_t group_quiesce(group_t *group);

void group_release(group_t *group);

/* describe.c */

/* What cannot be described or exported becomes a reason in this rank's proposal. */
void describe_buffers(group_t *group);

#endif
