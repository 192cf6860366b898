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

bool probes_pick(probes_t *probes, uint64_t number, uint64_t common_bytes, bool reduces,
                 const settings_t *with)
{
    if (atomic_load_explicit(&probes->active, memory_order_relaxed)) {
        return true;
    }
    bool due = number >= probes->next;
    if (due) {
        probes->next = number + gap_after(number, (uint64_t)with->probe_stride);
    }
    /* Only reductions: in other calls, Open MPI lets receivers give more room than is sent. */
    uint64_t size = reduces ? UINT64_C(1) << (63 - __builtin_clzll(common_bytes | 1)) : 0;
    bool new_size = (size & ~probes->reduction_sizes) != 0;
    probes->reduction_sizes |= size;
    return due || new_size || common_bytes >= with->probe_bytes || settings_insist_on_gpu(with);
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
        probes->reduction_sizes = 0;
        probes->active = false;
    }
}
