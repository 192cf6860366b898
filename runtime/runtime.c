#include "runtime/runtime.h"

#include "runtime/datatype/packing.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/flush.h"
#include "runtime/ipc/mappings.h"
#include "runtime/ipc/reaper.h"
#include "runtime/memory/pinned.h"
#include "runtime/progress/background.h"
#include "runtime/progress/progress.h"
#include "runtime/shm/arena.h"
#include "runtime/util/invariant.h"

bool onc_pml_keeps_data_on_gpu, onc_pml_takes_device_memory, onc_messages_are_staged;
_Thread_local bool onc_is_making_window;
void (*onc_start_packing)(void);

static int users;

void onc_runtime_start(const onc_limits_t *limits)
{
    static const onc_limits_t usual = {.mapped_bytes = (size_t)64 << 30,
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
    onc_ipc_set_flush(ONC_IPC_RUNTIME, onc_mappings_flush);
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
    mappings_stop();
    exports_stop();
    arena_stop();
    /* These are in the segment, and the accelerator may keep the GPUs for longer. */
    onc_gpus_drop_part(ONC_PART_PROBE);
    onc_gpus_drop_part(ONC_PART_FLAGS);
    segment_stop();
    packing_stop();
    pinned_stop();
    onc_gpus_drop_part(ONC_PART_IDLE);
    onc_gpus_release();
}
