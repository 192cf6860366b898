#include "messages/foresight.h"

#include "runtime/util/clock.h"

#include <sys/param.h>

enum {
    HABITS = 1024,
    LONGEST_RUN = 64, /* later calls search the line */
    CREDIT_TO_WAIT = 3
};

/* About what a download of its own adds to a send. A run that pauses for longer has ended. */
static const uint64_t longest_pause = 20 * MICROSECOND;

/* Of one send, after certain others. */
typedef struct {
    uint32_t key;
    int32_t credit; /* one for each time that another has followed it */
} habit_t;

typedef struct {
    habit_t habits[HABITS]; /* those of a run are side by side */
    habit_t *latest;        /* NULL between runs */
    uint64_t key, left_at;
    unsigned start, length;
    bool latest_waits;
} foresight_t;

static _Thread_local foresight_t own;

/* A send that has waited in vain goes by itself until that would have saved as much time. */
static void end_run(foresight_t *run, uint64_t now)
{
    uint64_t debt = run->latest_waits ? (now - run->left_at) / longest_pause : 0;
    run->latest->credit = MIN(run->latest->credit, 0) - (int32_t)MIN(debt, INT32_MAX / 2);
    run->latest = NULL;
}

static uint64_t mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

send_place_t foresight_enter(const message_t *send)
{
    foresight_t *run = &own;
    bool follows_waiting = run->latest != NULL && run->latest_waits;
    if (run->latest != NULL) {
        uint64_t now = clock_now();
        if (now - run->left_at > longest_pause || run->length == LONGEST_RUN) {
            end_run(run, now);
        } else {
            run->latest->credit = MIN(run->latest->credit + 1, CREDIT_TO_WAIT);
        }
    }
    bool begins = run->latest == NULL;
    run->key =
        mix(mix(begins ? 0 : run->key, send->block.base), (uint64_t)send->call.envelope.peer);
    if (begins) {
        run->start = (unsigned)(run->key >> 32);
        run->length = 0;
    }
    habit_t *habit = &run->habits[(run->start + run->length++) % HABITS];
    if (habit->key != (uint32_t)run->key) {
        *habit = (habit_t){.key = (uint32_t)run->key};
    }
    run->latest = habit;
    run->latest_waits =
        habit->credit == CREDIT_TO_WAIT && !send->call.blocking && send->snapshot.reserved == NULL;
    if (run->latest_waits) {
        return SEND_WAITS;
    }
    return follows_waiting ? SEND_IS_LAST : SEND_IS_ALONE;
}

void foresight_leave(void)
{
    own.left_at = clock_now();
}

void foresight_end_run(void)
{
    foresight_t *run = &own;
    if (run->latest != NULL) {
        end_run(run, clock_now());
    }
}
