#include "runtime/ipc/reclaim.h"

#include "runtime/ipc/exports.h"
#include "runtime/util/clock.h"
#include "runtime/util/help.h"

#include <sys/param.h>
#include <unistd.h>

enum {
    POLL_US = 200
};

/* A peer's kernel may be waiting for this very process, so an allocation fails in the end. */
static const uint64_t longest_wait = 60 * SECOND;

/* Peers whose contexts are idle have unmapped by then. */
static const uint64_t settling_time = 20 * MILLISECOND;

/* On any GPU, if `gpu` is NULL. */
static uint64_t held_in(const peer_t *owner, const CUuuid *gpu)
{
    uint64_t bytes = 0;
    const segment_t *segment = owner->segment;
    for (const export_t *export = segment->exports;
         export < segment->exports + segment->exports_used; export ++) {
        if (export->buffer_id == 0 && export->importers > 0 && export->kind != EXPORT_SPAN &&
            (gpu == NULL || memcmp(gpu, &export->gpu, sizeof *gpu) == 0)) {
            bytes += roundup(export->size, MAPPING_GRANULE);
        }
    }
    return bytes;
}

/* What this process and those that it knows have freed on the current device, and peers map. */
static uint64_t held_bytes(void)
{
    CUdevice device = 0;
    CUuuid uuid;
    const peer_t *own = segment_own_if_any();
    if (own == NULL) {
        return 0;
    }
    bool has_device = ONC_CUDA(cuCtxGetDevice, &device) == CUDA_SUCCESS &&
                      ONC_CUDA(cuDeviceGetUuid_v2, &uuid, device) == CUDA_SUCCESS;
    uint64_t bytes = held_in(own, has_device ? &uuid : NULL);
    for (const peer_t *peer = segment_peers(); peer != NULL; peer = peer->next) {
        bytes += held_in(peer, has_device ? &uuid : NULL);
    }
    return bytes;
}

void reclaim_context_has_ended(void)
{
    exports_withdraw_freed();
    gpus_check_contexts();
    segment_wake_all(0);
}

static bool could_suffice(uint64_t held, size_t wanted)
{
    size_t left = 0;
    size_t total = 0;
    return held > 0 &&
           (ONC_CUDA(cuMemGetInfo, &left, &total) != CUDA_SUCCESS || left + held >= wanted);
}

bool reclaim_find_memory(size_t bytes, uint64_t since)
{
    uint64_t held = held_bytes();
    if (!could_suffice(held, bytes)) {
        return false;
    }
    for (uint64_t now = clock_now(), next_call = now; held_bytes() >= held; now = clock_now()) {
        if (now - since > longest_wait) {
            onc_help(onc_runtime_topics(), "memory held", onc_hostname(), bytes, (size_t)held);
            return false;
        }
        if (now >= next_call) {
            next_call = now + settling_time;
            segment_wake_all(next_call + settling_time);
        }
        usleep(POLL_US);
    }
    return true;
}

static uint64_t withdrawals_so_far(void)
{
    const peer_t *own = segment_own_if_any();
    uint64_t count = own != NULL ? own->segment->withdrawals : 0;
    for (const peer_t *peer = segment_peers(); peer != NULL; peer = peer->next) {
        count += peer->segment->withdrawals;
    }
    return count;
}

/* It waits once after each free, so that a busy peer does not slow every such question down. */
void reclaim_will_count_memory(void)
{
    static _Atomic uint64_t awaited;
    uint64_t count = withdrawals_so_far();
    uint64_t end = atomic_exchange(&awaited, count) != count ? clock_now() + settling_time : 0;
    while (clock_now() < end && held_bytes() > 0) {
        usleep(POLL_US);
    }
}
