#include "onesided/batch.h"

#include "onesided/by_host.h"
#include "runtime/cuda/idle.h"
#include "runtime/cuda/order.h"
#include "runtime/datatype/packing.h"
#include "runtime/datatype/reduction.h"
#include "runtime/ipc/reaper.h"
#include "runtime/kernels/launcher.h"
#include "runtime/kernels/replay.h"
#include "runtime/shm/arena.h"

#include <sched.h>

enum {
    MOST_IN_BATCH = 64,
    /* Below this, two copies that fetch and write back beat two launches. */
    LEAST_FETCHED_BYTES = 4 << 10,
    POLLS_PER_PROGRESS = 512
};

static block_t source_of(const access_t *access)
{
    return call_writes(&access->call) ? access->call.origin : access->mapped;
}

static block_t destination_of(const access_t *access)
{
    return call_writes(&access->call) ? access->mapped : access->call.result;
}

static bool copies(const call_t *call)
{
    return call->op == MPI_REPLACE || call->op == MPI_NO_OP;
}

static bool reduction_of(const access_t *access, reduction_t *reduction)
{
    const call_t *call = &access->call;
    return onc_reduction_find(call->op, element_of(call->target), reduction) &&
           (block_start(call->origin) | block_start(access->mapped)) %
                   onc_element_extent(reduction->element) ==
               0;
}

reason_t batch_obstacle(const access_t *access)
{
    const call_t *call = &access->call;
    reduction_t reduction;
    strided_t strided;
    CUfunction kernel = NULL;
    if (call_is_atomic(call) && call_fetches(call) && access->bytes < LEAST_FETCHED_BYTES) {
        return REASON_SMALL;
    }
    bool has_kernel = call_is_atomic(call)
                          ? block_is_dense(call->origin) && block_is_dense(call->result) &&
                                block_is_dense(access->mapped) &&
                                (copies(call) || reduction_of(access, &reduction))
                          : block_is_dense(source_of(access)) ||
                                block_is_dense(destination_of(access)) ||
                                onc_packing_strided(source_of(access), &strided);
    if (!has_kernel) {
        return REASON_NO_KERNEL;
    }
    CUresult result = onc_module_batch_kernel(access->gpu, NULL, &kernel);
    if (result == CUDA_SUCCESS && access->gpu->parts[ONC_PART_REPLAYS] == NULL) {
        onc_replays_reserve(access->gpu);
    }
    if (result == CUDA_SUCCESS) {
        return REASON_NONE;
    }
    return result == ONC_ERROR_BUSY ? REASON_GPU_BUSY : REASON_NO_KERNEL;
}

typedef struct {
    launcher_t launcher;
    reduction_t reduction;
    const access_t *first; /* of those in the launcher */
    transfers_t transfers;
    unsigned transfer_count;
    CUresult result;
} launches_t;

static void note(launches_t *launches, CUresult result)
{
    launches->result = launches->result == CUDA_SUCCESS ? result : launches->result;
}

/* What is added next runs after all that came before. */
static void begin_launch(launches_t *launches, const access_t *first, const reduction_t *reduction)
{
    launcher_t *launcher = &launches->launcher;
    note(launches, onc_launcher_close(launcher, 0));
    launches->reduction =
        reduction != NULL ? *reduction : (reduction_t){OPERATOR_COUNT, ELEMENT_COUNT};
    onc_launcher_open(launcher, launcher->gpu, launcher->stream,
                      reduction != NULL ? &launches->reduction : NULL);
    launcher->graph_after = GRAPH_AFTER;
    launches->first = first;
}

static bool overlaps_earlier(const access_t *access, const access_t *first)
{
    uintptr_t start = block_start(access->mapped);
    for (const access_t *other = first; other != access; other = TAILQ_NEXT(other, link)) {
        uintptr_t theirs = block_start(other->mapped);
        if (start < theirs + other->bytes && theirs < start + access->bytes) {
            return true;
        }
    }
    return false;
}

static void add_task(launches_t *launches, const access_t *access, const reduction_t *reduction,
                     block_t from, block_t to, bool waits)
{
    const reduction_t *present = launches->launcher.reduction;
    bool same_kernel = reduction == NULL || present == NULL
                           ? reduction == present
                           : reduction->op == present->op && reduction->element == present->element;
    if (waits || !same_kernel) {
        begin_launch(launches, access, reduction);
    }
    uint64_t sources[] = {block_start(from), block_start(to)};
    onc_launcher_add(&launches->launcher, FOLD_TOTAL, access->bytes, sources,
                     reduction != NULL ? 2 : 1, &sources[1], 1);
}

static void add_atomic(launches_t *launches, const access_t *access)
{
    const call_t *call = &access->call;
    reduction_t reduction;
    bool waits = overlaps_earlier(access, launches->first);
    if (call_fetches(call)) {
        add_task(launches, access, NULL, access->mapped, call->result, waits);
    }
    if (call_writes(call)) {
        add_task(launches, access,
                 !copies(call) && reduction_of(access, &reduction) ? &reduction : NULL,
                 call->origin, access->mapped, waits || call_fetches(call));
    }
}

static void launch_transfers(launches_t *launches)
{
    if (launches->transfer_count > 0) {
        note(launches, onc_launch_transfers(launches->launcher.gpu, launches->launcher.stream,
                                            &launches->transfers, launches->transfer_count, 0));
    }
    launches->transfer_count = 0;
}

/* An error means that a type's layout could not be made, and that nothing was queued. */
static CUresult add_copy(launches_t *launches, const access_t *access)
{
    block_t from = source_of(access);
    block_t to = destination_of(access);
    strided_t source = {.base = block_start(from)};
    if (block_is_dense(from) && block_is_dense(to)) {
        add_task(launches, access, NULL, from, to, false);
        return CUDA_SUCCESS;
    }
    if (!block_is_dense(from) && !onc_packing_strided(from, &source)) {
        return onc_packing_enqueue(access->gpu, launches->launcher.stream, from, 0, access->bytes,
                                   block_start(to), TO_PACKED);
    }
    if (launches->transfer_count == BATCH_TRANSFERS) {
        launch_transfers(launches);
    }
    __typeof__(*launches->transfers.rows) *row =
        &launches->transfers.rows[launches->transfer_count];
    row->source = source;
    CUresult result = onc_packing_target(access->gpu, to, 0, access->bytes, &source, &row->target);
    launches->transfer_count += result == CUDA_SUCCESS ? 1 : 0;
    return result;
}

/* The host sees a flag sooner than an event. Gives its address on the GPU, or 0. */
static uint64_t watch_flag(window_t *window, onc_gpu_t *gpu, onc_stream_t stream)
{
    uint32_t offset = 0;
    uint64_t address = 0;
    if (window->flag_unit < 0 && onc_segment_own() != NULL) {
        window->flag_unit = onc_arena_take(ARENA_UNIT);
    }
    if (window->flag_unit < 0 ||
        onc_arena_flag(gpu, window->flag_unit, &offset, &address) != CUDA_SUCCESS) {
        return 0;
    }
    onc_event_watch_flag(&window->event, gpu, stream,
                         (_Atomic uint64_t *)((char *)onc_segment_own()->segment + offset));
    return address;
}

static CUresult launch(window_t *window, onc_gpu_t *gpu, onc_stream_t stream)
{
    launches_t launches;
    launches.first = TAILQ_FIRST(&window->launched);
    launches.transfer_count = 0;
    launches.result = CUDA_SUCCESS;
    bool switched = onc_gpu_enter(gpu);
    if (onc_stream_is_ordered(stream)) {
        note(&launches, onc_order_stream(&window->event, gpu, stream));
        onc_event_clear(&window->event);
    }
    onc_launcher_open(&launches.launcher, gpu, stream, NULL);
    launches.launcher.graph_after = GRAPH_AFTER;
    access_t *access = NULL;
    TAILQ_FOREACH(access, &window->launched, link)
    {
        if (call_is_atomic(&access->call)) {
            add_atomic(&launches, access);
        } else if (add_copy(&launches, access) != CUDA_SUCCESS) {
            access->reason = REASON_NO_KERNEL;
        }
    }
    launch_transfers(&launches);
    uint64_t flag = watch_flag(window, gpu, stream);
    note(&launches, onc_launcher_close(&launches.launcher, flag));
    if (flag == 0) {
        note(&launches, onc_event_record(&window->event, gpu, gpu->streams[stream]));
    }
    if (launches.result != CUDA_SUCCESS) {
        onc_event_clear(&window->event);
        ONC_CUDA(cuStreamSynchronize, gpu->streams[stream]);
    }
    onc_gpu_leave(switched);
    return launches.result;
}

static int end_launched(window_t *window, CUresult result)
{
    int ended = 0;
    for (access_t *access = NULL; (access = TAILQ_FIRST(&window->launched)) != NULL; ended++) {
        bool left_out = result == CUDA_SUCCESS && access->reason != REASON_NONE;
        window_finish(window, &window->launched, access,
                      left_out ? by_host_run(access) : error_for(result));
    }
    return ended;
}

/* In the order of ranks, so that origins with several targets cannot deadlock. */
static void for_each_lock(const window_t *window, void (*action)(atomic_flag *lock))
{
    for (int done = -1;;) {
        const access_t *next = NULL;
        const access_t *access = NULL;
        TAILQ_FOREACH(access, &window->launched, link)
        {
            if (call_is_atomic(&access->call) && access->call.rank > done &&
                (next == NULL || access->call.rank < next->call.rank)) {
                next = access;
            }
        }
        if (next == NULL) {
            return;
        }
        action(&next->regions->accumulating);
        done = next->call.rank;
    }
}

/* Other origins wait meanwhile, so this neither returns early nor follows the application's work.
 */
static CUresult run_locked(window_t *window, onc_gpu_t *gpu)
{
    for_each_lock(window, regions_lock);
    CUresult result = launch(window, gpu, ONC_STREAM_RECEIVES);
    if (result == CUDA_SUCCESS) {
        while ((result = onc_event_poll(&window->event)) == CUDA_ERROR_NOT_READY) {
            (void)(opal_progress_yield_when_idle && sched_yield());
        }
    }
    for_each_lock(window, regions_unlock);
    return result;
}

static CUresult start_queued(window_t *window)
{
    onc_gpu_t *gpu = TAILQ_FIRST(&window->queued)->gpu;
    window->awaits_application = false;
    for (int taken = 0; taken < MOST_IN_BATCH; taken++) {
        access_t *access = TAILQ_FIRST(&window->queued);
        if (access == NULL || access->gpu != gpu) {
            break;
        }
        TAILQ_REMOVE(&window->queued, access, link);
        TAILQ_INSERT_TAIL(&window->launched, access, link);
        window->queued_count--;
        window->awaits_application |= call_is_atomic(&access->call);
    }
    onc_reaper_give_way();
    return window->awaits_application ? onc_order_mark(&window->event, gpu)
                                      : launch(window, gpu, ONC_STREAM_MEMCPY);
}

int batch_advance(window_t *window)
{
    CUresult result = CUDA_SUCCESS;
    if (TAILQ_EMPTY(&window->launched)) {
        if (TAILQ_EMPTY(&window->queued)) {
            return 0;
        }
        result = start_queued(window);
    }
    result = result == CUDA_SUCCESS ? onc_event_poll(&window->event) : result;
    if (result == CUDA_SUCCESS && window->awaits_application) {
        result = run_locked(window, TAILQ_FIRST(&window->launched)->gpu);
    }
    return result == CUDA_ERROR_NOT_READY ? 0 : end_launched(window, result);
}

void batch_add(window_t *window, access_t *access)
{
    window_add(window, &window->queued, access);
    if (++window->queued_count % MOST_IN_BATCH == 0) {
        batch_advance(window);
    }
}

void batch_drain(window_t *window)
{
    for (unsigned polls = 1; !TAILQ_EMPTY(&window->queued) || !TAILQ_EMPTY(&window->launched);
         polls++) {
        if (batch_advance(window) == 0 &&
            (opal_progress_yield_when_idle || polls % POLLS_PER_PROGRESS == 0)) {
            opal_progress();
        }
    }
}
