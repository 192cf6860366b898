/*
 * If any rank goes through scratch, a collective runs in fragments: the same range of every block
 * at a time. Those ranks fill their scratch, the leaders launch, and those ranks drain it again.
 * Otherwise the whole collective is one fragment, and these functions have little to do.
 */
#ifndef ONC_ROUTES_COMMON_FRAGMENTS_H
#define ONC_ROUTES_COMMON_FRAGMENTS_H

#include "collectives/routes/common/group.h"

static inline bool runs_in_fragments(const group_t *group)
{
    return (group->coll->start.all.flags & PROPOSAL_SCRATCH) != 0;
}

static inline bool fragment_is_last(const group_t *group)
{
    return group->work.fragment.end >= group->coll->start.all.longest;
}

/* Moves on to the first fragment or the next. Call it until it is done. */
status_t fragment_advance(group_t *group);

/* Tells the leader that the fragment is in scratch. The leader waits until all members have. */
status_t fragment_arrive(group_t *group, bool first_try);

#endif
