#include "collectives/agree/probes.h"

#include "runtime/util/hash.h"

#include <sys/param.h>

enum {
    LONGEST_GAP = 64,       /* calls from one probe to the next */
    PROBED_BYTES = 1 << 20, /* every call that moves blocks of this size is a probe */
    /* Host calls in a row that end agreement; a program that then returns to the GPU gets more. */
    FIRST_STREAK_LIMIT = 64,
    LAST_STREAK_LIMIT = 1 << 16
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

/* Never a reduction of several chunks, whose bits would depend on whether ranks agreed. */
bool probes_leave_out(uint64_t reduced_bytes)
{
    return reduced_bytes < settings.nccl_min_bytes_between_nodes &&
           reduced_bytes <= STAGED_CHUNK_BYTES;
}

pick_t probes_pick(probes_t *probes, uint64_t number, uint64_t common_bytes, bool reduces)
{
    if (atomic_load_explicit(&probes->active, memory_order_relaxed)) {
        return PICK_YES;
    }
    if (number >= probes->next) {
        probes->next = number + gap_after(number);
        return PICK_YES;
    }
    if (reduces) {
        return probes_leave_out(common_bytes) ? PICK_NO : PICK_YES;
    }
    return common_bytes >= PROBED_BYTES ? PICK_UNLESS_SIZES_DIFFER : PICK_NO;
}

void probes_note(probes_t *probes, bool all_on_device, bool cheap)
{
    bool active = atomic_load_explicit(&probes->active, memory_order_relaxed);
    if (all_on_device) {
        probes->host_streak = 0;
        if (!active) {
            probes->streak_limit =
                MIN(MAX(FIRST_STREAK_LIMIT, 4 * probes->streak_limit), LAST_STREAK_LIMIT);
            probes->active = true;
        }
    } else if (active && !cheap && ++probes->host_streak >= probes->streak_limit) {
        probes->active = false;
    }
}
