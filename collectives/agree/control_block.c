#include "collectives/agree/control_slot.h"

#include "runtime/util/clock.h"

#include <string.h>

static uint64_t arrival_of(const control_t *control, int member)
{
    return atomic_load_explicit(&control->members[member].slot->arrival, memory_order_acquire);
}

/* A call that repeats the last one then leaves these lines in the leader's cache. */
static void copy_if_changed(void *to, const void *from, size_t bytes)
{
    if (memcmp(to, from, bytes) != 0) {
        memcpy(to, from, bytes);
    }
}

void control_post(control_t *control, const proposal_t *proposal, const descriptors_t *descriptors)
{
    copy_if_changed(&own_slot(control)->proposal, proposal, sizeof *proposal);
    copy_if_changed(&own_slot(control)->descriptors, descriptors, sizeof *descriptors);
    control_arrive(control);
}

void control_arrive(control_t *control)
{
    atomic_store_explicit(&own_slot(control)->arrival, 2 * ++control->step, memory_order_release);
}

void control_report_ready(control_t *control)
{
    atomic_store_explicit(&own_slot(control)->ready_time, clock_now(), memory_order_relaxed);
    atomic_store_explicit(&own_slot(control)->ready_step, control->step, memory_order_release);
}

void control_skip(control_t *control)
{
    atomic_store_explicit(&own_slot(control)->arrival, 2 * ++control->step + 1,
                          memory_order_release);
}

bool control_has_arrived(const control_t *control, int member)
{
    return arrival_of(control, member) >= 2 * control->step;
}

bool control_has_finished(const control_t *control, int member)
{
    const flag_t *flag = control->members[member].flag;
    return atomic_load_explicit(&flag->step, memory_order_acquire) == control->step &&
           atomic_load_explicit(&flag->done, memory_order_acquire) != 0;
}

void control_set_flag(control_t *control)
{
    atomic_store_explicit(&control->members[control->self].flag->done, 1, memory_order_release);
}

bool control_flag_is_set(const control_t *control)
{
    return control_has_finished(control, control->leader);
}

bool control_flags_are_set(const control_t *control, uint32_t members)
{
    bool all = true;
    for (int i = 0; all && i < control->count; i++) {
        all = (members >> i & 1) == 0 || control_has_finished(control, i);
    }
    return all;
}

leader_status_t control_poll_leader(control_t *control, proposal_t *all)
{
    const slot_t *slot = control->members[control->leader].slot;
    /* Read first: a leader moves on only after the flag or its reply is written, if ever. */
    bool moved_on = arrival_of(control, control->leader) > 2 * control->step;
    if (atomic_load_explicit(&slot->reply_step, memory_order_acquire) == control->step) {
        if (slot->reply == REPLY_HAND_OVER) {
            control->leader = slot->successor;
            return control->leader == control->self ? LEADER_HANDED_OVER : LEADER_PENDING;
        }
        *all = slot->all;
        return LEADER_DECLINED;
    }
    if (control_flag_is_set(control)) {
        return LEADER_DONE;
    }
    if (moved_on) {
        *all = own_slot(control)->proposal;
        all->flags |= PROPOSAL_HOST;
        return LEADER_DECLINED;
    }
    return LEADER_PENDING;
}

bool control_collect(const control_t *control, proposal_t *all)
{
    bool everyone = true;
    for (int i = 0; i < control->count; i++) {
        everyone &= control_has_arrived(control, i);
    }
    if (!everyone) {
        return false;
    }
    *all = own_slot(control)->proposal;
    all->balance = 0;
    for (int i = 0; i < control->count; i++) {
        /* A member that posted waits for the leader, so one that is further on has skipped. */
        if (arrival_of(control, i) == 2 * control->step) {
            proposal_merge(all, &control->members[i].slot->proposal);
            all->balance += control->members[i].slot->proposal.balance;
        } else {
            all->flags |= PROPOSAL_HOST;
        }
    }
    return true;
}

bool control_is_ready(const control_t *control)
{
    bool everyone = true;
    for (int i = 0; i < control->count; i++) {
        everyone &= atomic_load_explicit(&control->members[i].slot->ready_step,
                                         memory_order_acquire) == control->step;
    }
    return everyone;
}

/* It takes two late steps among the last nine, since a single one is probably just jitter. */
int control_choose_launcher(control_t *control, uint64_t lateness)
{
    int last = 0;
    uint64_t last_time = 0;
    uint64_t time_before = 0;
    for (int i = 0; i < control->count; i++) {
        uint64_t time =
            atomic_load_explicit(&control->members[i].slot->ready_time, memory_order_relaxed);
        if (time > last_time) {
            time_before = last_time;
            last_time = time;
            last = i;
        } else if (time > time_before) {
            time_before = time;
        }
    }
    bool late = last_time - time_before >= lateness;
    bool lately = control->late_steps != 0;
    control->late_steps = (uint8_t)(control->late_steps << 1 | late);
    if (late && last == control->self) {
        atomic_store_explicit(&own_slot(control)->late_step, control->step, memory_order_relaxed);
    }
    return late && lately ? last : control->leader;
}

bool control_leader_was_late(const control_t *control)
{
    const slot_t *slot = control->members[control->leader].slot;
    return atomic_load_explicit(&slot->late_step, memory_order_relaxed) == control->step;
}

void control_finish_reading(control_t *control)
{
    atomic_store_explicit(&own_slot(control)->read_step, control->step, memory_order_release);
}

bool control_leader_has_read(const control_t *control)
{
    const slot_t *slot = control->members[control->leader].slot;
    return arrival_of(control, control->leader) > 2 * control->step ||
           atomic_load_explicit(&slot->read_step, memory_order_acquire) == control->step;
}

static void write_reply(control_t *control, leader_reply_t reply)
{
    own_slot(control)->reply = reply;
    atomic_store_explicit(&own_slot(control)->reply_step, control->step, memory_order_release);
}

void control_hand_over(control_t *control, int successor)
{
    control->leader = own_slot(control)->successor = successor;
    write_reply(control, REPLY_HAND_OVER);
}

void control_announce_decline(control_t *control, const proposal_t *all)
{
    own_slot(control)->all = *all;
    write_reply(control, REPLY_DECLINED);
}

/* Each side writes its word and then reads the other's, so at least one sees the other. */
bool control_claim(control_t *control)
{
    /* All members have arrived, so none still looks at the flag of an earlier step. */
    flag_t *flag = control->members[control->self].flag;
    atomic_store_explicit(&flag->done, 0, memory_order_relaxed);
    atomic_store_explicit(&flag->step, control->step, memory_order_release);
    own_slot(control)->claimed_step = control->step;
    if (control_is_abandoned(control)) {
        control_unclaim(control);
        return false;
    }
    return true;
}

void control_unclaim(control_t *control)
{
    own_slot(control)->claimed_step = 0;
}

void control_abandon(control_t *control)
{
    own_slot(control)->abandoned = true;
}

bool control_is_abandoned(const control_t *control)
{
    bool abandoned = false;
    for (int i = 0; i < control->count; i++) {
        abandoned |= control->members[i].slot->abandoned;
    }
    return abandoned;
}

bool control_may_write(const control_t *control, int member)
{
    return control->members[member].slot->claimed_step == control->step &&
           !control_has_finished(control, member);
}
