#include "runtime/runtime.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/idle.h"
#include "runtime/datatype/packing.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/mappings.h"
#include "runtime/ipc/reaper.h"
#include "runtime/ipc/reclaim.h"
#include "runtime/memory/pinned.h"
#include "runtime/progress/background.h"
#include "runtime/progress/nccl_start.h"
#include "runtime/progress/progress.h"
#include "runtime/shm/arena.h"
#include "runtime/transfer/stalls.h"
#include "runtime/util/clock.h"
#include "runtime/util/invariant.h"

static const onc_listener_t listener = {.will_free = onc_exports_withdraw,
                                        .context_has_ended = reclaim_context_has_ended,
                                        .find_memory = reclaim_find_memory,
                                        .will_count_memory = reclaim_will_count_memory,
                                        .side_work_changes = stalls_hear_of_side_work,
                                        .starts_nccl = finish_nccl_requests};

static const uint64_t patience_at_end = 100 * MILLISECOND;

static int users;
static bool holds_gpus; /* still, from an earlier session */
static _Thread_local bool making_window;

void onc_runtime_start(const onc_limits_t *limits)
{
    static const onc_limits_t usual = {.scratch_bytes = (size_t)96 << 20,
                                       .pinned_bytes = (size_t)256 << 20};
    /* Releases of Open MPI start the plug-ins in different orders. */
    if (limits != NULL || users == 0) {
        onc_limits = limits != NULL ? *limits : usual;
    }
    if (users++ > 0) {
        return;
    }
    onc_driver_load();
    if (!holds_gpus) {
        onc_gpus_retain();
    }
    hooks_listen(&listener);
}

static void release_all(void)
{
    onc_gpus_drop_part(ONC_PART_LAUNCH_FLAGS);
    onc_gpus_drop_part(ONC_PART_SCRATCH);
    mappings_stop();
    arena_stop();
    /* These are in the segment, and the accelerator may keep the GPUs for longer. */
    onc_gpus_drop_part(ONC_PART_PROBE);
    onc_gpus_drop_part(ONC_PART_FLAGS);
    onc_gpus_drop_part(ONC_PART_HOST_SCRATCH);
    segment_stop();
    pinned_stop();
    onc_gpus_drop_part(ONC_PART_IDLE);
    onc_gpus_release();
}

/* Freeing would wait for a running kernel. What we hold then lasts as long as the process. */
static bool release_if_idle(void)
{
    int kept_idle = 0;
    bool are_idle = true;
    for (onc_gpu_t *gpu = gpus_first(); gpu != NULL && are_idle && onc_application.is_hooked;
         gpu = gpu->next) {
        are_idle = onc_idle_begin(gpu, patience_at_end);
        kept_idle += are_idle ? 1 : 0;
    }
    if (are_idle) {
        release_all();
    }
    while (kept_idle-- > 0) {
        onc_idle_end();
    }
    return are_idle;
}

void onc_runtime_stop(void)
{
    INVARIANT(users > 0);
    if (--users > 0) {
        return;
    }
    hooks_listen(NULL);
    progress_stop();
    reaper_stop();
    background_stop();
    onc_gpus_drop_part(ONC_PART_TRANSFERS);
    onc_gpus_drop_part(ONC_PART_UNATTENDED_TRANSFERS);
    exports_stop();
    packing_stop();
    holds_gpus = !release_if_idle();
}

void onc_set_making_window(bool making)
{
    making_window = making;
}

bool onc_is_making_window(void)
{
    return making_window;
}
