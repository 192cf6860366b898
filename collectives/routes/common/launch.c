#include "collectives/routes/common/launch.h"

#include "collectives/routes/common/neighbors.h"
#include "runtime/kernels/replay.h"

CUresult work_launch(const work_t *work, uint64_t flag)
{
    int count = work->team->member_count;
    launcher_t launcher;
    onc_launcher_open(&launcher, work->gpu, work->stream, work->reduction);
    launcher.small_pages = work->small_pages;
    launcher.graph_after = GRAPH_AFTER;
    if (patterns[work->kind].neighbors) {
        neighbors_add_moves(work, &launcher);
    } else if (work->reduction == NULL) {
        work_add_local_moves(work, &launcher);
    } else if (patterns[work->kind].scans) {
        work_add_scan(work, &launcher, work_reduced_range(work), 0, count, 0);
    } else {
        uint64_t inputs[MOST_RANKS_PER_GPU];
        span_t range = work_reduced_range(work);
        work_inputs(work, range, 0, count, inputs);
        work_add_results(work, &launcher, range, inputs, (unsigned)count);
    }
    return onc_launcher_close(&launcher, flag);
}
