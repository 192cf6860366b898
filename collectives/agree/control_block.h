/*
 * The shared memory through which the ranks of a group, its members, run a collective. Each member
 * writes a slot in its own segment, and all count steps alike.
 *
 * In a step every member posts its proposal and its buffers' descriptors. One member, the leader,
 * collects the posts. It then either launches work that sets its completion flag, or writes a reply
 * that says why not. A member with host buffers knows that the call will be staged, so it skips the
 * step without waiting.
 */
#ifndef ONC_AGREE_CONTROL_BLOCK_H
#define ONC_AGREE_CONTROL_BLOCK_H

#include "collectives/agree/descriptor.h"
#include "collectives/agree/proposal.h"
#include "runtime/ipc/mappings.h"

/* Where a member's slot is in its segment. Ranks exchange these at wire-up. */
typedef struct {
    int unit; /* -1 if it has none */
    uint32_t flag_offset;
} control_address_t;

typedef struct {
    peer_t *peer;
    struct slot *slot;
    flag_t *flag;
} member_t;

typedef struct {
    int count, self, leader;
    bool allocated; /* every member has a slot, so all post */
    bool attached;  /* and this member reaches them all */
    uint64_t step;
    uint8_t late_steps;    /* one bit for each recent step led here, set if some member was late */
    int unit;              /* of the arena, which holds this member's slot; or -1 */
    uint64_t flag_address; /* of this member's completion flag, for its GPU */
    member_t *members;
    extent_t *lists; /* see control_list: the input's, and then the output's */
    int list_unit, neighbors_unit;
    struct edges *edges;
    /* The leader's, after control_map. */
    views_t *views;
    mapping_t **mappings;
    int mapping_count;
    bool small_pages;
} control_t;

typedef enum {
    LEADER_PENDING,
    LEADER_DONE,
    LEADER_DECLINED,   /* the merged proposal says what to do instead */
    LEADER_HANDED_OVER /* this member now leads */
} leader_status_t;

static inline bool control_leads(const control_t *control)
{
    return control->leader == control->self;
}

/* On a zeroed block: allocate, exchange addresses, and attach to them in the order of the ranks. */
void control_allocate(control_t *control, onc_gpu_t *gpu, control_address_t *address);
void control_attach(control_t *control, const segment_name_t *const *segments,
                    const control_address_t *addresses, int count, int self);
void control_close(control_t *control);

/* Room for this member's list of up to `length` blocks on one side, the same in every call. */
extent_t *control_list(control_t *control, int length, bool output, int *arena_offset);

/* Each of these begins a step. With control_arrive, the last post still stands. */
void control_post(control_t *control, const proposal_t *proposal, const descriptors_t *descriptors);
void control_arrive(control_t *control);
void control_skip(control_t *control);

/* Tells a leader that decides alone that this member's buffers may be used now. */
void control_report_ready(control_t *control);

bool control_has_arrived(const control_t *control, int member);

/* For members that do not lead. */
leader_status_t control_poll_leader(control_t *control, proposal_t *all);
bool control_leader_was_late(const control_t *control);
bool control_leader_has_read(const control_t *control);

/* For the leader. control_collect is false until all have arrived. */
bool control_collect(const control_t *control, proposal_t *all);
bool control_is_ready(const control_t *control);
void control_finish_reading(control_t *control);
void control_hand_over(control_t *control, int successor);
void control_announce_decline(control_t *control, const proposal_t *all);
CUresult control_map(control_t *control, onc_gpu_t *gpu);
void control_unmap(control_t *control);
bool control_flag_is_set(const control_t *control);

/* Whether that member's flag is set. The second sets this member's, in place of its kernel. */
bool control_has_finished(const control_t *control, int member);
void control_set_flag(control_t *control);

/* For a step in which several members launch; `members` has a bit for each. */
bool control_flags_are_set(const control_t *control, uint32_t members);

/* The member that was ready last, if members keep coming `lateness` apart; else the leader. */
int control_choose_launcher(control_t *control, uint64_t lateness);

/*
 * After a failure, a member may return only when nothing can write to its buffers any more. So the
 * leader claims a step before it launches, which fails if a member has abandoned the block, and a
 * member that abandons it waits until no member may write. Any of them may be the leader by then.
 */
bool control_claim(control_t *control);
void control_unclaim(control_t *control);
void control_abandon(control_t *control);
bool control_is_abandoned(const control_t *control);
bool control_may_write(const control_t *control, int member);

#endif
