#include "runtime/transfer/stalls.h"

#include "runtime/cuda/event.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/side_work.h"
#include "runtime/shm/segment.h"
#include "runtime/util/clock.h"

#include <unistd.h>

enum {
    POLL_US = 100
};

/* Our kernel follows the default stream, where one may be waiting for this very launch. */
static const uint64_t longest_wait = 100 * MILLISECOND;

static atomic_int unclaimed;

/* Without MPS, processes take turns, so a peer's kernel only delays ours. */
static const peer_t *peers_sharing(const onc_gpu_t *gpu)
{
    return gpu->under_mps ? segment_peers() : NULL;
}

bool stalls_are_possible(const onc_gpu_t *gpu)
{
    bool any = onc_application.has_side_work || !onc_application.is_hooked;
    for (const peer_t *peer = peers_sharing(gpu); peer != NULL; peer = peer->next) {
        any |= peer->segment->has_side_work;
    }
    return any;
}

/*
 * We publish this and then look for side work, and a launch does the opposite, so at least one sees
 * the other. Whichever of two threads stores last has seen the other's change, or looks again.
 */
void stalls_count_unclaimed(int change)
{
    const peer_t *own = segment_own_if_any();
    unclaimed += change;
    for (bool is_current = own == NULL; !is_current;) {
        bool any = unclaimed > 0;
        own->segment->has_unclaimed_work = any;
        is_current = (unclaimed > 0) == any;
    }
}

static bool peers_have_unclaimed_work(void)
{
    bool any = false;
    for (const onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        for (const peer_t *peer = peers_sharing(gpu); peer != NULL; peer = peer->next) {
            any |= peer->segment->has_unclaimed_work;
        }
    }
    return any;
}

static bool has_kernels_queued(void)
{
    bool any = false;
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL; gpu = gpu->next) {
        any |= onc_stream_state(gpu, ONC_STREAM_KERNELS) == CUDA_ERROR_NOT_READY ||
               onc_stream_state(gpu, ONC_STREAM_MEMCPY) == CUDA_ERROR_NOT_READY;
    }
    return any;
}

/* The application's launch lets such work go first. That happens once, since no more follows. */
void stalls_hear_of_side_work(void)
{
    segment_publish_side_work();
    if (!onc_application.has_side_work || (unclaimed == 0 && !peers_have_unclaimed_work())) {
        return;
    }
    side_work_assume_for_good();
    segment_publish_side_work();
    uint64_t end = clock_now() + longest_wait;
    do {
        usleep(POLL_US);
    } while (((unclaimed > 0 && has_kernels_queued()) || peers_have_unclaimed_work()) &&
             clock_now() < end);
}
