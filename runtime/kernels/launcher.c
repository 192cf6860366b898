#include "runtime/kernels/launcher.h"

#include "runtime/cuda/gate.h"
#include "runtime/kernels/replay.h"
#include "runtime/shm/segment.h"
#include "runtime/util/limits.h"

#include <string.h>
#include <sys/param.h>

enum {
    WARP = 32,
    BLOCK_THREADS = 256,
    /* Many short-lived blocks saturate memory. Even more would contend for the block counter. */
    ACCESSES_PER_THREAD = 16,
    LEAST_WAVES = 2,
    MOST_WAVES = 512,
    TABLE_WAVES = 4,
    REACH_OF_SMALL_PAGES = 512 << 20,
    WORTH_ALIGNING = 64 << 10,
    HOST_NANOSECONDS_PER_COPY = 4000
};

static grid_t grid_for(const onc_gpu_t *gpu, uint64_t items, unsigned rows,
                       unsigned accesses_per_item)
{
    /* A single block sets the flag without the block counter, which saves half a microsecond. */
    if (items <= KERNEL_THREADS) {
        return (grid_t){1, rows, (unsigned)roundup(MAX(items, 1), WARP)};
    }
    uint64_t processors = (uint64_t)gpu->multiprocessors;
    uint64_t blocks = howmany(items, BLOCK_THREADS);
    uint64_t items_per_thread = MAX(1, ACCESSES_PER_THREAD / accesses_per_item);
    blocks = MIN(blocks, MAX(blocks / items_per_thread, processors * LEAST_WAVES / rows));
    return (grid_t){(unsigned)MAX(1, MIN(blocks, processors * MOST_WAVES)), rows, BLOCK_THREADS};
}

static CUresult launch(const launcher_t *launcher, const launch_t *next)
{
    onc_gpu_t *gpu = launcher->gpu;
    CUresult result = CUDA_SUCCESS;
    gate_enter();
    if (launcher->graph_after == 0 ||
        !replay(gpu, launcher->stream, next, launcher->graph_after, &result)) {
        result = ONC_CUDA(cuLaunchKernel, next->kernel, next->grid.columns, next->grid.rows, 1,
                          next->grid.threads, 1, 1, 0, gpu->streams[launcher->stream],
                          (void *[]){(void *)next->arguments}, NULL);
    }
    gate_leave();
    return result;
}

static uint64_t host_time_of(uint64_t bytes, uint64_t copies)
{
    return bytes / HOST_BYTES_PER_NANOSECOND + copies * HOST_NANOSECONDS_PER_COPY;
}

typedef enum {
    BY_KERNEL,
    BY_STAND_IN,
    BY_NOBODY
} doer_t;

/* Call it once for each launch. */
static doer_t next_doer(const launcher_t *launcher)
{
    launch_cover_t *cover = launcher->cover;
    if (cover == NULL) {
        return BY_KERNEL;
    }
    if (cover->claim != 0 && cover->launches > 0) {
        cover->await_start(cover);
    }
    cover->launches++;
    if (cover->claim != 0) {
        return BY_KERNEL;
    }
    return cover->stand_in != NULL && cover->launches > cover->have_run ? BY_STAND_IN : BY_NOBODY;
}

/*
 * With small pages, blocks that move through memory side by side all wait for the same TLB
 * misses. Blocks that each have a stretch of their own wait at different times.
 */
static grid_t share_out(launcher_t *launcher)
{
    task_t *tasks = launcher->batch.tasks;
    uint64_t vectors = 0;
    uint64_t touched = 0;
    for (unsigned i = 0; i < launcher->tasks; i++) {
        vectors = MAX(vectors, howmany(tasks[i].bytes, VECTOR_BYTES));
        touched += tasks[i].bytes * (tasks[i].sources + tasks[i].targets);
    }
    if (!launcher->small_pages || touched <= REACH_OF_SMALL_PAGES) {
        return grid_for(launcher->gpu, vectors, launcher->tasks,
                        MAX(1, launcher->addresses / launcher->tasks));
    }
    unsigned resident = RESIDENT_BLOCKS * (unsigned)launcher->gpu->multiprocessors;
    grid_t grid = {MAX(1, resident / launcher->tasks), launcher->tasks, KERNEL_THREADS};
    for (unsigned i = 0; i < launcher->tasks; i++) {
        tasks[i].rounds =
            (uint32_t)howmany(tasks[i].vectors, (uint64_t)grid.columns * grid.threads);
    }
    return grid;
}

static signal_t signal_of(const launcher_t *launcher, uint64_t flag)
{
    const launch_cover_t *cover = launcher->cover;
    uint64_t counters = kernel_module_of(launcher->gpu)->block_counters;
    return (signal_t){flag, counters + launcher->stream * sizeof(uint32_t),
                      launcher->writes_to_host || segment_spans_gpus(),
                      cover != NULL ? cover->claim : 0, cover != NULL ? cover->start_flag : 0};
}

static CUresult launch_batch(launcher_t *launcher, uint64_t flag)
{
    doer_t doer = next_doer(launcher);
    if (doer != BY_KERNEL) {
        return doer == BY_STAND_IN ? launcher->cover->stand_in->run_tasks(launcher) : CUDA_SUCCESS;
    }
    ONC_TRY(onc_module_load(launcher->gpu));
    launcher->batch.signal = signal_of(launcher, flag);
    const kernel_module_t *module = kernel_module_of(launcher->gpu);
    const reduction_t *reduction = launcher->reduction;
    launch_t next = {reduction != NULL ? module->reductions[reduction->op][reduction->element]
                                       : module->copy,
                     share_out(launcher),
                     &launcher->batch,
                     {{0, offsetof(batch_t, tasks) + launcher->tasks * sizeof(task_t)},
                      {offsetof(batch_t, addresses), launcher->addresses * sizeof(uint64_t)}}};
    return launch(launcher, &next);
}

static void flush(launcher_t *launcher, uint64_t flag)
{
    if (launcher->result == CUDA_SUCCESS) {
        launcher->result = launch_batch(launcher, flag);
    }
    launcher->tasks = 0;
    launcher->addresses = 0;
}

static bool all_aligned(const uint64_t *addresses, unsigned count, uint64_t offset)
{
    uint64_t bits = 0;
    for (unsigned i = 0; i < count; i++) {
        bits |= addresses[i] != 0 ? addresses[i] + offset : 0;
    }
    return bits % VECTOR_BYTES == 0;
}

/* Starts the 16-byte vectors on a cache line of the last target, if no element straddles it. */
static void split_into_vectors(task_t *task, const uint64_t *addresses,
                               const reduction_t *reduction)
{
    unsigned count = task->sources + task->targets;
    uint64_t extent = reduction != NULL ? onc_element_extent(reduction->element) : 1;
    uint64_t head = -addresses[count - 1] % CACHE_LINE;
    if (head % extent != 0 || (task->bytes < WORTH_ALIGNING && all_aligned(addresses, count, 0))) {
        head = 0;
    }
    task->aligned = all_aligned(addresses, count, head);
    if (!task->aligned && head < VECTOR_BYTES) {
        head += CACHE_LINE;
    }
    /* A vector load could pass the end of the allocation if it is unaligned or includes padding. */
    bool overreads =
        !task->aligned || (reduction != NULL && onc_element_has_gap(reduction->element));
    uint64_t edges = head + (overreads ? VECTOR_BYTES : 0);
    task->head = (uint16_t)head;
    task->vectors = task->bytes > edges ? (task->bytes - edges) / VECTOR_BYTES : 0;
}

void onc_launcher_open(launcher_t *launcher, onc_gpu_t *gpu, onc_stream_t stream,
                       const reduction_t *reduction)
{
    launcher->gpu = gpu;
    launcher->stream = stream;
    launcher->reduction = reduction;
    launcher->cover = NULL;
    launcher->small_pages = false;
    launcher->writes_to_host = false;
    launcher->graph_after = 0;
    launcher->result = CUDA_SUCCESS;
    launcher->tasks = 0;
    launcher->addresses = 0;
}

void onc_launcher_add(launcher_t *launcher, fold_t fold, uint64_t bytes, const uint64_t *sources,
                      unsigned source_count, const uint64_t *targets, unsigned target_count)
{
    if (bytes == 0 || source_count == 0 || target_count == 0) {
        return;
    }
    if (launcher->tasks == BATCH_TASKS ||
        launcher->addresses + source_count + target_count > BATCH_ADDRESSES) {
        flush(launcher, 0);
    }
    uint64_t *addresses = launcher->batch.addresses + launcher->addresses;
    memcpy(addresses, sources, source_count * sizeof *sources);
    memcpy(addresses + source_count, targets, target_count * sizeof *targets);
    task_t *task = &launcher->batch.tasks[launcher->tasks++];
    *task = (task_t){.bytes = bytes,
                     .fold = (uint8_t)fold,
                     .first_source = (uint8_t)launcher->addresses,
                     .sources = (uint8_t)source_count,
                     .first_target = (uint8_t)(launcher->addresses + source_count),
                     .targets = (uint8_t)target_count};
    split_into_vectors(task, addresses, launcher->reduction);
    launcher->addresses += source_count + target_count;
    if (launcher->cover != NULL) {
        launcher->cover->host_time += host_time_of(bytes, 1) * (source_count + target_count);
    }
}

void onc_launcher_add_copy(launcher_t *launcher, uint64_t bytes, uint64_t source, uint64_t target)
{
    if (source != target) {
        onc_launcher_add(launcher, FOLD_TOTAL, bytes, &source, 1, &target, 1);
    }
}

void onc_launcher_use(launcher_t *launcher, const reduction_t *reduction)
{
    const reduction_t *present = launcher->reduction;
    bool same = reduction == NULL || present == NULL
                    ? reduction == present
                    : reduction->op == present->op && reduction->element == present->element;
    if (!same && launcher->tasks > 0) {
        flush(launcher, 0);
    }
    launcher->reduction = reduction;
}

static bool overlap(uint64_t one, uint64_t one_bytes, uint64_t other, uint64_t other_bytes)
{
    return one < other + other_bytes && other < one + one_bytes;
}

/* Tasks of one launch run in any order. Each has one target, and one source besides. */
static bool must_wait(const launcher_t *launcher, uint64_t bytes, uint64_t source, uint64_t target)
{
    const batch_t *batch = &launcher->batch;
    for (const task_t *task = batch->tasks; task < batch->tasks + launcher->tasks; task++) {
        uint64_t written = batch->addresses[task->first_target];
        if (overlap(target, bytes, written, task->bytes) ||
            overlap(source, bytes, written, task->bytes) ||
            overlap(target, bytes, batch->addresses[task->first_source], task->bytes)) {
            return true;
        }
    }
    return false;
}

void onc_launcher_add_in_order(launcher_t *launcher, const reduction_t *reduction, uint64_t bytes,
                               const uint64_t *sources, uint64_t target)
{
    onc_launcher_use(launcher, reduction);
    if (must_wait(launcher, bytes, sources[0], target)) {
        flush(launcher, 0);
    }
    onc_launcher_add(launcher, FOLD_TOTAL, bytes, sources, reduction != NULL ? 2 : 1, &target, 1);
}

CUresult onc_launcher_close(launcher_t *launcher, uint64_t flag)
{
    if (launcher->tasks == 0 && flag != 0 && launcher->result == CUDA_SUCCESS) {
        CUstream stream = launcher->gpu->streams[launcher->stream];
        CUresult result = launcher->cover == NULL
                              ? ONC_CUDA(cuStreamWriteValue64, stream, flag, 1, 0)
                              : CUDA_ERROR_NOT_SUPPORTED;
        if (result != CUDA_ERROR_NOT_SUPPORTED) {
            return result;
        }
        /* A stream write cannot be withdrawn, and some devices have none. */
        launcher->batch.tasks[launcher->tasks++] = (task_t){0};
    }
    if (launcher->tasks > 0) {
        flush(launcher, flag);
    }
    return launcher->result;
}

/* All of its addresses and lengths, ored together. */
static uint64_t address_bits(const strided_t *data)
{
    uint64_t bits = data->base | data->first | data->run_unit;
    for (unsigned i = 0; i < data->level_count; i++) {
        bits |= data->levels[i].block_bytes | (uint64_t)data->levels[i].stride;
    }
    return bits;
}

/* With a table of runs it is a guess, which errs on the high side. */
static uint64_t stretches_in(const strided_t *data, uint64_t bytes)
{
    if (data->run_count > 0) {
        return bytes / data->run_unit;
    }
    return data->level_count > 0 ? howmany(bytes, data->levels[data->level_count - 1].block_bytes)
                                 : 1;
}

void onc_rows_add(row_list_t *list, const strided_t *from, const strided_t *to, uint64_t bytes)
{
    row_t *row = row_of(list, list->count++);
    row->task = (task_t){.bytes = bytes, .sources = 1, .first_target = 1, .targets = 1};
    row->addresses[0] = from->base + from->first;
    row->addresses[1] = to->base + to->first;
    if (list->arguments.row_bytes == sizeof *row) {
        row->from = *from;
        row->to = *to;
    }
    uint64_t items = howmany(bytes, VECTOR_BYTES);
    if (strided_is_contiguous(from) && strided_is_contiguous(to)) {
        row->unit = 0;
        split_into_vectors(&row->task, row->addresses, NULL);
    } else {
        uint64_t bits = VECTOR_BYTES | bytes | address_bits(from) | address_bits(to);
        row->unit = bits & -bits;
        items = bytes / row->unit;
    }
    list->most_items = MAX(list->most_items, items);
    list->host_time += host_time_of(2 * bytes, stretches_in(from, bytes) + stretches_in(to, bytes));
}

static CUresult launch_rows(row_list_t *list, const launcher_t *launcher, uint64_t flag)
{
    doer_t doer = next_doer(launcher);
    if (doer != BY_KERNEL) {
        return doer == BY_STAND_IN ? launcher->cover->stand_in->run_rows(launcher, list)
                                   : CUDA_SUCCESS;
    }
    onc_gpu_t *gpu = launcher->gpu;
    ONC_TRY(onc_module_load(gpu));
    grid_t grid = grid_for(gpu, list->most_items, list->count, 2);
    /* Every block begins by reading its row across the bus, so a table has few, long-lived ones. */
    if (list->table != NULL) {
        grid.columns =
            MIN(grid.columns, howmany(TABLE_WAVES * (unsigned)gpu->multiprocessors, grid.rows));
    }
    list->arguments.signal = signal_of(launcher, flag);
    unsigned inline_bytes = list->table != NULL ? 0 : list->count * list->arguments.row_bytes;
    launch_t next = {kernel_module_of(gpu)->transfer,
                     grid,
                     &list->arguments,
                     {{0, offsetof(rows_t, rows)}, {offsetof(rows_t, rows), inline_bytes}}};
    return launch(launcher, &next);
}

CUresult onc_rows_launch(row_list_t *list, const launcher_t *launcher, uint64_t flag)
{
    CUresult result = launch_rows(list, launcher, flag);
    if (launcher->cover != NULL) {
        launcher->cover->host_time += list->host_time;
    }
    list->count = 0;
    list->most_items = 0;
    list->host_time = 0;
    return result;
}
