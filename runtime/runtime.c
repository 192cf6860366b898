#include "runtime/runtime.h"

#include "runtime/datatype/packing.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/mappings.h"
#include "runtime/ipc/reaper.h"
#include "runtime/memory/pinned.h"
#include "runtime/progress/background.h"
#include "runtime/progress/progress.h"
#include "runtime/shm/arena.h"
#include "runtime/util/invariant.h"

static int users;
static _Thread_local bool making_window;

void onc_runtime_start(const onc_limits_t *limits)
{
    static const onc_limits_t usual = {.scratch_bytes = (size_t)96 << 20,
                                       .mapped_bytes = (size_t)64 << 30,
                                       .pinned_bytes = (size_t)256 << 20};
    /* Releases of Open MPI start the plug-ins in different orders. */
    if (limits != NULL || users == 0) {
        onc_limits = limits != NULL ? *limits : usual;
    }
    if (users++ > 0) {
        return;
    }
    onc_driver_load();
    onc_gpus_retain();
}

void onc_runtime_stop(void)
{
    INVARIANT(users > 0);
    if (--users > 0) {
        return;
    }
    progress_stop();
    reaper_stop();
    background_stop();
    onc_gpus_drop_part(ONC_PART_TRANSFERS);
    onc_gpus_drop_part(ONC_PART_UNATTENDED_TRANSFERS);
    onc_gpus_drop_part(ONC_PART_LAUNCH_FLAGS);
    onc_gpus_drop_part(ONC_PART_SCRATCH);
    mappings_stop();
    exports_stop();
    arena_stop();
    /* These are in the segment, and the accelerator may keep the GPUs for longer. */
    onc_gpus_drop_part(ONC_PART_PROBE);
    onc_gpus_drop_part(ONC_PART_FLAGS);
    onc_gpus_drop_part(ONC_PART_HOST_SCRATCH);
    segment_stop();
    packing_stop();
    pinned_stop();
    onc_gpus_drop_part(ONC_PART_IDLE);
    onc_gpus_release();
}

void onc_set_making_window(bool making)
{
    making_window = making;
}

bool onc_is_making_window(void)
{
    return making_window;
}
