#include "collectives/shared/shared.h"

#include "collectives/core/settings.h"
#include "collectives/shared/arena.h"
#include "collectives/shared/exports.h"
#include "collectives/shared/mappings.h"
#include "collectives/shared/reaper.h"
#include "common/ipc.h"

CUresult shared_enqueue(const work_t *work, uint64_t flag)
{
    int count = work->team->member_count;
    launcher_t launcher;
    launcher_open(&launcher, work->gpu, work->stream, work->reduction);
    launcher.small_pages = work->small_pages;
    launcher.graph_after = (unsigned)settings.graph_after;
    if (work->reduction == NULL) {
        work_add_local_moves(work, &launcher);
    } else if (patterns[work->kind].scans) {
        work_add_scan(work, &launcher, work_reduced_range(work), 0, count, 0);
    } else {
        uint64_t inputs[MOST_RANKS_PER_GPU];
        window_t range = work_reduced_range(work);
        work_inputs(work, range, 0, count, inputs);
        work_add_results(work, &launcher, range, inputs, (unsigned)count);
    }
    return launcher_close(&launcher, flag);
}

void shared_start(void)
{
    onc_ipc_set_flush(ONC_IPC_COLLECTIVES, mappings_flush);
}

void shared_stop(void)
{
    reaper_stop();
    mappings_stop();
    exports_stop();
    arena_stop();
    /* The flags are in the segment, and the accelerator may keep the GPUs for longer. */
    onc_gpus_drop_part(ONC_PART_FLAGS);
    segment_stop();
}
