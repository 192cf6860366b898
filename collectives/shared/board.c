#include "collectives/core/clock.h"
#include "collectives/core/settings.h"
#include "collectives/shared/slot.h"

#include <string.h>

static uint64_t arrival_of(const board_t *board, int member)
{
    return atomic_load_explicit(&board->members[member].slot->arrival, memory_order_acquire);
}

void board_post(board_t *board, const post_t *post)
{
    slot_t *slot = own_slot(board);
    /* A call that repeats the last one leaves these lines in the leader's cache. */
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): padding only costs a copy */
    if (post != NULL && memcmp(&slot->post, post, sizeof *post) != 0) {
        memcpy(&slot->post, post, sizeof *post);
    }
    atomic_store_explicit(&slot->arrival, 2 * ++board->step, memory_order_release);
}

void board_report_ready(board_t *board)
{
    atomic_store_explicit(&own_slot(board)->ready_time, clock_now(), memory_order_relaxed);
    atomic_store_explicit(&own_slot(board)->ready_step, board->step, memory_order_release);
}

void board_skip(board_t *board)
{
    atomic_store_explicit(&own_slot(board)->arrival, 2 * ++board->step + 1, memory_order_release);
}

bool board_has_arrived(const board_t *board, int member)
{
    return arrival_of(board, member) >= 2 * board->step;
}

static bool has_finished(const board_t *board, int member)
{
    const flag_t *flag = board->members[member].flag;
    return atomic_load_explicit(&flag->step, memory_order_acquire) == board->step &&
           atomic_load_explicit(&flag->done, memory_order_acquire) != 0;
}

bool board_flag_is_set(const board_t *board)
{
    return has_finished(board, board->leader);
}

outcome_t board_watch(board_t *board, ballot_t *all)
{
    const slot_t *slot = board->members[board->leader].slot;
    /* Read first: a leader moves on only after the flag or its verdict is written, if ever. */
    bool moved_on = arrival_of(board, board->leader) > 2 * board->step;
    if (atomic_load_explicit(&slot->verdict_step, memory_order_acquire) == board->step) {
        if (slot->verdict == VERDICT_HAND_OVER) {
            board->leader = slot->successor;
            return board->leader == board->self ? OUTCOME_LEAD : OUTCOME_PENDING;
        }
        *all = slot->all;
        return slot->verdict == VERDICT_DONE ? OUTCOME_DONE : OUTCOME_VERDICT;
    }
    if (settings.mapped_limit > 0 && board_flag_is_set(board)) {
        return OUTCOME_DONE;
    }
    if (moved_on) {
        *all = own_slot(board)->post.ballot;
        all->flags |= BALLOT_HOST;
        return OUTCOME_VERDICT;
    }
    return OUTCOME_PENDING;
}

bool board_collect(const board_t *board, ballot_t *all)
{
    bool everyone = true;
    for (int i = 0; i < board->count; i++) {
        everyone &= board_has_arrived(board, i);
    }
    if (!everyone) {
        return false;
    }
    *all = own_slot(board)->post.ballot;
    for (int i = 0; i < board->count; i++) {
        /* A member that posted waits for the leader, so one that is further on has skipped. */
        if (arrival_of(board, i) == 2 * board->step) {
            ballot_merge(all, &board->members[i].slot->post.ballot);
        } else {
            all->flags |= BALLOT_HOST;
        }
    }
    return true;
}

bool board_is_ready(const board_t *board)
{
    bool everyone = true;
    for (int i = 0; i < board->count; i++) {
        everyone &= atomic_load_explicit(&board->members[i].slot->ready_step,
                                         memory_order_acquire) == board->step;
    }
    return everyone;
}

/* One late step alone is more likely the operating system's doing. */
int board_latecomer(board_t *board, uint64_t lateness)
{
    int last = 0;
    uint64_t last_time = 0;
    uint64_t time_before = 0;
    for (int i = 0; i < board->count; i++) {
        uint64_t time =
            atomic_load_explicit(&board->members[i].slot->ready_time, memory_order_relaxed);
        if (time > last_time) {
            time_before = last_time;
            last_time = time;
            last = i;
        } else if (time > time_before) {
            time_before = time;
        }
    }
    bool late = last_time - time_before >= lateness;
    bool lately = board->late_steps != 0;
    board->late_steps = (uint8_t)(board->late_steps << 1 | late);
    if (late && last == board->self) {
        atomic_store_explicit(&own_slot(board)->late_step, board->step, memory_order_relaxed);
    }
    return late && lately ? last : board->leader;
}

bool board_leader_was_late(const board_t *board)
{
    const slot_t *slot = board->members[board->leader].slot;
    return atomic_load_explicit(&slot->late_step, memory_order_relaxed) == board->step;
}

static void pass_verdict(board_t *board, verdict_t verdict)
{
    own_slot(board)->verdict = verdict;
    atomic_store_explicit(&own_slot(board)->verdict_step, board->step, memory_order_release);
}

void board_hand_over(board_t *board, int successor)
{
    board->leader = own_slot(board)->successor = successor;
    pass_verdict(board, VERDICT_HAND_OVER);
}

void board_announce(board_t *board, const ballot_t *all)
{
    own_slot(board)->all = *all;
    pass_verdict(board, VERDICT_BALLOT);
}

void board_announce_done(board_t *board)
{
    pass_verdict(board, VERDICT_DONE);
}

/* Each side writes its word and then reads the other's, so at least one sees the other. */
bool board_claim(board_t *board)
{
    /* All members have arrived, so none still looks at the flag of an earlier step. */
    flag_t *flag = board->members[board->self].flag;
    atomic_store_explicit(&flag->done, 0, memory_order_relaxed);
    atomic_store_explicit(&flag->step, board->step, memory_order_release);
    own_slot(board)->claimed_step = board->step;
    if (board_is_abandoned(board)) {
        board_unclaim(board);
        return false;
    }
    return true;
}

void board_unclaim(board_t *board)
{
    own_slot(board)->claimed_step = 0;
}

void board_abandon(board_t *board)
{
    own_slot(board)->abandoned = true;
}

bool board_is_abandoned(const board_t *board)
{
    bool abandoned = false;
    for (int i = 0; i < board->count; i++) {
        abandoned |= board->members[i].slot->abandoned;
    }
    return abandoned;
}

/* Any member may be the leader by now. */
bool board_is_quiet(const board_t *board)
{
    for (int i = 0; i < board->count; i++) {
        if (board->members[i].slot->claimed_step == board->step && !has_finished(board, i)) {
            return false;
        }
    }
    return true;
}
