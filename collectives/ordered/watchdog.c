/*
 * Work in a stream, and above all in a graph, runs while the program makes no MPI call. So a chore
 * on the background thread ends the waits, of all stream communicators, that cannot end by
 * themselves.
 */
#include "collectives/ordered/parts.h"

#include "collectives/agree/control_slot.h"
#include "collectives/call/messages.h"
#include "runtime/progress/background.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* Of a word in `waits`. The GPU writes the first two. */
    WAIT_NONE,
    WAIT_NEW,
    WAIT_SEEN
};

static const uint64_t period = 50 * MILLISECOND;
/* On a shared GPU, a kernel may need this long to get a time slice and see its wait end. */
static const uint64_t longest_time_slice_wait = 5 * SECOND;

static worklist_t watched;

void watchdog_fail(stream_comm_t *self, const char *cause)
{
    if (atomic_exchange(&self->failed, true)) {
        return;
    }
    say("stream failure", self->watchdog.name, self->rank, onc_hostname(), cause);
    /* While the kernel still waits, so that the program never reads its results. */
    if (self->watchdog.fatal) {
        _exit(EXIT_FAILURE);
    }
    if (self->way == WAY_KERNELS) {
        control_abandon(self->inboxes.control);
    }
    self->status->give_up = 1;
}

/* How long the wait for that peer has lasted, or 0. */
static uint64_t time_waited(stream_comm_t *self, int peer, uint64_t now)
{
    uint64_t word = WAIT_NEW;
    if (atomic_compare_exchange_strong(&self->status->waits[peer], &word, WAIT_SEEN) ||
        word != WAIT_SEEN) {
        self->watchdog.waiting_since[peer] = now;
    }
    return now - self->watchdog.waiting_since[peer];
}

static bool has_died(const peer_t *peer)
{
    const segment_t *segment = peer->segment;
    return segment->pid_namespace == onc_segment_own()->segment->pid_namespace &&
           kill(segment->pid, 0) != 0 && errno == ESRCH;
}

/*
 * A rank makes a blocking call only when its earlier kernels have ended. So if the peer has made
 * more such calls than this rank, it has no kernel left that could end this rank's wait.
 */
static bool peer_blocks_instead(stream_comm_t *self, int peer, uint64_t now)
{
    const control_t *control = self->inboxes.control;
    watchdog_t *watchdog = &self->watchdog;
    if (control->members[peer].slot->arrival <= own_slot(control)->arrival ||
        watchdog->ahead_since[peer] < watchdog->waiting_since[peer]) {
        watchdog->ahead_since[peer] = now;
    }
    return now - watchdog->ahead_since[peer] > longest_time_slice_wait;
}

static const char *fault_of_peer(stream_comm_t *self, int peer, uint64_t now)
{
    const member_t *member = &self->inboxes.control->members[peer];
    uint64_t waited = time_waited(self, peer, now);
    if (self->status->mismatch == (uint64_t)peer + 1) {
        return "made another call, or gave another size, root, op or type";
    }
    if (waited == 0) {
        return NULL;
    }
    if (has_died(member->peer)) {
        return "has died";
    }
    if (member->slot->abandoned) {
        return "has failed";
    }
    if (peer_blocks_instead(self, peer, now)) {
        return "made this call outside a capture; without MPS, all ranks must capture alike";
    }
    if (time_limit_has_passed(settings.warn_after, waited) && !self->watchdog.warned) {
        char text[40];
        self->watchdog.warned = true;
        (void)snprintf(text, sizeof text, "rank %d not arrived", peer);
        say("long wait", "A stream-ordered call", self->watchdog.name, settings.warn_after,
            self->rank, text);
    }
    return time_limit_has_passed(settings.fail_after, waited)
               ? "has not arrived within coll_nccl_fail_after"
               : NULL;
}

static void watch_kernels(stream_comm_t *self, uint64_t now)
{
    for (int peer = 0; peer < self->size; peer++) {
        const char *fault = fault_of_peer(self, peer, now);
        if (fault != NULL) {
            char text[160];
            (void)snprintf(text, sizeof text, "rank %d %s", peer, fault);
            watchdog_fail(self, text);
        }
    }
}

static void watch_nccl(stream_comm_t *self, uint64_t now)
{
    const char *problem = by_nccl_problem(self);
    if (problem == NULL && time_limit_has_passed(settings.fail_after, time_waited(self, 0, now))) {
        problem = "a call has not ended within coll_nccl_fail_after";
    }
    if (problem != NULL) {
        watchdog_fail(self, problem);
    }
    if (self->failed) {
        by_nccl_abort(self);
    }
}

static bool watch(work_link_t *link, void *any)
{
    stream_comm_t *self = WORK_OF(link, stream_comm_t, watchdog.link);
    (self->way == WAY_KERNELS ? watch_kernels : watch_nccl)(self, clock_now());
    *(bool *)any = true;
    return false;
}

static uint64_t watch_all(void)
{
    bool any = false;
    return worklist_pass(&watched, watch, &any) && !any ? ONC_UNTIL_WOKEN : period;
}

static onc_chore_t chore = {.run = watch_all};

bool watchdog_start(void)
{
    return onc_chore_wake(&chore);
}

void watchdog_add(stream_comm_t *self)
{
    if (self->way != WAY_NONE) {
        worklist_add(&watched, &self->watchdog.link);
        onc_chore_wake(&chore);
    }
}

static bool is_link(work_link_t *link, void *wanted)
{
    return link == wanted;
}

void watchdog_remove(stream_comm_t *self)
{
    while (!worklist_pass(&watched, is_link, &self->watchdog.link)) {
        sched_yield();
    }
}
