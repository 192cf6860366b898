#include "collectives/agree/probes.h"

#include "runtime/util/hash.h"

#include <sys/param.h>

/* Host calls in a row that end agreement; a program that then returns to the GPU gets more. */
enum {
    LEAST_PATIENCE = 64,
    MOST_PATIENCE = 1 << 16
};

/*
 * Gaps double at first. Then they vary, so that no loop can keep its device calls
 * between probes.
 */
static uint64_t gap_after(uint64_t number, uint64_t stride)
{
    if (2 * number <= stride) {
        return number;
    }
    return stride - (hash_more(HASH_START, &number, sizeof number) >> 32) % (stride / 2 + 1);
}

/* Ranks that have agreed stage a longer one in chunks, which changes its bits too. */
bool probes_leave_out(uint64_t reduced_bytes, const settings_t *with)
{
    return reduced_bytes < with->nccl_min_bytes_between_nodes &&
           reduced_bytes <= with->staged_chunk;
}

pick_t probes_pick(probes_t *probes, uint64_t number, uint64_t common_bytes, bool reduces,
                   const settings_t *with)
{
    if (atomic_load_explicit(&probes->active, memory_order_relaxed)) {
        return PICK_YES;
    }
    bool due = number >= probes->next;
    if (due) {
        probes->next = number + gap_after(number, (uint64_t)with->probe_stride);
    }
    if (due) {
        return PICK_YES;
    }
    if (reduces) {
        return probes_leave_out(common_bytes, with) ? PICK_NO : PICK_YES;
    }
    return common_bytes >= with->probe_bytes ? PICK_UNLESS_SIZES_DIFFER : PICK_NO;
}

void probes_note(probes_t *probes, bool all_on_device, bool cheap)
{
    bool active = atomic_load_explicit(&probes->active, memory_order_relaxed);
    if (all_on_device) {
        probes->host_streak = 0;
        if (!active) {
            probes->patience = MIN(MAX(LEAST_PATIENCE, 4 * probes->patience), MOST_PATIENCE);
            probes->active = true;
        }
    } else if (active && !cheap && ++probes->host_streak >= probes->patience) {
        probes->active = false;
    }
}
