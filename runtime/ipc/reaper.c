/*
 * An owner wakes the reaper when it frees. If the context is busy then, the reaper looks again,
 * ever less often. While some process waits for the memory, the reaper also keeps the gate closed
 * for longer and longer, so that a context which is never idle by itself runs out of work.
 */
#include "runtime/ipc/reaper.h"

#include "runtime/cuda/idle.h"
#include "runtime/ipc/mappings.h"
#include "runtime/progress/background.h"
#include "runtime/util/clock.h"

#include <sys/param.h>

static const uint64_t shortest_pause = MILLISECOND;
static const uint64_t longest_pause = 100 * MILLISECOND;

static atomic_bool running;

static uint64_t doubled(uint64_t time)
{
    return MIN(MAX(2 * time, shortest_pause), longest_pause);
}

/* It also runs whenever the thread is woken for something else, and must not look that often. */
static uint64_t reap(void)
{
    static uint64_t pause, patience, next_look;
    uint64_t now = clock_now();
    bool is_wanted = now < onc_segment_own()->segment->memory_wanted_until;
    if (!is_wanted && now < next_look) {
        return next_look - now;
    }
    patience = is_wanted ? doubled(patience) : ONC_BRIEFLY;
    if (onc_mappings_reap(patience)) {
        pause = patience = next_look = 0;
        return ONC_UNTIL_WOKEN;
    }
    pause = is_wanted ? shortest_pause : doubled(pause);
    next_look = clock_now() + pause;
    return pause;
}

static onc_chore_t reaper = {.run = reap};

bool onc_reaper_start(void)
{
    if (!running) {
        background_listen_to(&onc_segment_own()->segment->wake_background);
        running = onc_chore_wake(&reaper);
    }
    return running;
}

void reaper_stop(void)
{
    running = false;
    onc_chore_cancel(&reaper);
}
