#include "collectives/agree/probes.h"

#include "collectives/call/settings.h"
#include "runtime/util/hash.h"

enum {
    LONGEST_GAP = 64,      /* calls from one probe to the next */
    PROBED_BYTES = 1 << 20 /* every call that moves blocks of this size is a probe */
};

/* Gaps double at first, and then vary so that no loop keeps its device calls between probes. */
static uint64_t gap_after(uint64_t number)
{
    if (2 * number <= LONGEST_GAP) {
        return number;
    }
    return LONGEST_GAP -
           (hash_more(HASH_START, &number, sizeof number) >> 32) % (LONGEST_GAP / 2 + 1);
}

static bool is_probe(probe_schedule_t *schedule)
{
    if (++schedule->calls < schedule->next) {
        return false;
    }
    schedule->next = schedule->calls + gap_after(schedule->calls);
    return true;
}

/* A time limit needs an agreement to watch over, so with one even small calls are picked. */
bool probes_pick(probes_t *probes, kind_t kind, uint64_t common_bytes, bool small)
{
    const pattern_t *pattern = &patterns[kind];
    bool active = atomic_load_explicit(&probes->active, memory_order_relaxed);
    if (settings.fail_after > 0 && (is_probe(&probes->even) || active)) {
        return true;
    }
    if (pattern->uneven) {
        return is_probe(&probes->uneven) || probes->uneven.calls <= probes->last_likely;
    }
    /* Open MPI allows roomy receives, so ranks may differ in `small`, and it changes no state. */
    bool likely =
        pattern->reduces || is_probe(&probes->even) || active || common_bytes >= PROBED_BYTES;
    return likely && !small;
}

void probes_note(probes_t *probes, kind_t kind, bool small)
{
    if (!probes->active || (patterns[kind].uneven && !small)) {
        probes->last_likely = probes->uneven.calls + LONGEST_GAP;
        probes->active = true;
    }
}
