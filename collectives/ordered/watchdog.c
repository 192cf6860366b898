#include "collectives/ordered/watchdog.h"

#include "collectives/call/messages.h"
#include "collectives/call/settings.h"
#include "collectives/ordered/by_nccl.h"
#include "runtime/progress/thread.h"
#include "runtime/util/clock.h"

#include <errno.h>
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
/* A kernel on a shared GPU may not have had its turn to notice that a wait is over. */
static const uint64_t longest_turn = 5 * SECOND;

typedef struct {
    stream_comm_t *self;
    uint64_t waiting_since[EXCHANGE_RANKS], outrun_since[EXCHANGE_RANKS];
    bool warned;
    char text[160];
} watch_t;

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
        self->inboxes.boards[self->rank]->failed = true;
    }
    self->status->give_up = 1;
}

/* How long the wait for that peer has lasted, or 0. */
static uint64_t time_waited(watch_t *watch, int peer, uint64_t now)
{
    uint64_t word = WAIT_NEW;
    if (atomic_compare_exchange_strong(&watch->self->status->waits[peer], &word, WAIT_SEEN) ||
        word != WAIT_SEEN) {
        watch->waiting_since[peer] = now;
    }
    return now - watch->waiting_since[peer];
}

static bool has_died(const peer_t *peer)
{
    const segment_t *segment = peer->segment;
    return segment->pid_namespace == onc_segment_own()->segment->pid_namespace &&
           kill(segment->pid, 0) != 0 && errno == ESRCH;
}

/* A rank makes a blocking call only when its earlier kernels, which ours could wait for, have
 * ended. */
static bool is_outrun(watch_t *watch, int peer, uint64_t now)
{
    board_t *const *boards = watch->self->inboxes.boards;
    if (boards[peer]->blocking_calls <= boards[watch->self->rank]->blocking_calls ||
        watch->outrun_since[peer] < watch->waiting_since[peer]) {
        watch->outrun_since[peer] = now;
    }
    return now - watch->outrun_since[peer] > longest_turn;
}

static const char *fault_of_peer(watch_t *watch, int peer, uint64_t now)
{
    const stream_comm_t *self = watch->self;
    uint64_t waited = time_waited(watch, peer, now);
    if (self->status->mismatch == (uint64_t)peer + 1) {
        return "made another call, or gave another size, root, op or type";
    }
    if (waited == 0) {
        return NULL;
    }
    if (has_died(self->inboxes.processes[peer])) {
        return "has died";
    }
    if (self->inboxes.boards[peer]->failed) {
        return "has failed";
    }
    if (is_outrun(watch, peer, now)) {
        return "made this call outside a capture; without MPS, all ranks must capture alike";
    }
    if (settings.warn_after > 0 && waited >= settings.warn_after * SECOND && !watch->warned) {
        watch->warned = true;
        (void)snprintf(watch->text, sizeof watch->text, "rank %d not arrived", peer);
        say("long wait", "A stream-ordered call", self->watchdog.name, settings.warn_after,
            self->rank, watch->text);
    }
    return settings.fail_after > 0 && waited >= settings.fail_after * SECOND
               ? "has not arrived within coll_nccl_fail_after"
               : NULL;
}

static void watch_kernels(watch_t *watch, uint64_t now)
{
    stream_comm_t *self = watch->self;
    uint64_t deadline = self->watchdog.test_deadline;
    if (deadline != 0) {
        if (now > deadline || self->status->mismatch != 0) {
            self->status->give_up = 1;
        }
        return;
    }
    for (int peer = 0; peer < self->size; peer++) {
        const char *fault = fault_of_peer(watch, peer, now);
        if (fault != NULL) {
            (void)snprintf(watch->text, sizeof watch->text, "rank %d %s", peer, fault);
            watchdog_fail(self, watch->text);
        }
    }
}

static void watch_nccl(watch_t *watch, uint64_t now)
{
    stream_comm_t *self = watch->self;
    const char *problem = by_nccl_problem(self);
    if (problem == NULL && settings.fail_after > 0 &&
        time_waited(watch, 0, now) >= settings.fail_after * SECOND) {
        problem = "a call has not ended within coll_nccl_fail_after";
    }
    if (problem != NULL) {
        watchdog_fail(self, problem);
    }
    if (self->failed) {
        by_nccl_close(self, false);
    }
}

static void *keep_watch(void *self)
{
    watch_t watch = {.self = self};
    for (;;) {
        uint64_t then = clock_now() + period;
        struct timespec deadline = {(time_t)(then / SECOND), (long)(then % SECOND)};
        if (sem_clockwait(&watch.self->watchdog.stop, CLOCK_MONOTONIC, &deadline) == 0) {
            return NULL;
        }
        (watch.self->way == WAY_KERNELS ? watch_kernels : watch_nccl)(&watch, clock_now());
    }
}

bool watchdog_start(stream_comm_t *self)
{
    watchdog_t *watchdog = &self->watchdog;
    sem_init(&watchdog->stop, 0, 0);
    watchdog->running = onc_thread_start(&watchdog->thread, keep_watch, self);
    return watchdog->running;
}

void watchdog_stop(stream_comm_t *self)
{
    watchdog_t *watchdog = &self->watchdog;
    if (watchdog->running) {
        sem_post(&watchdog->stop);
        pthread_join(watchdog->thread, NULL);
    }
    watchdog->running = false;
}
