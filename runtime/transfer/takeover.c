#include "runtime/transfer/takeover.h"

#include "runtime/datatype/reduction.h"
#include "runtime/transfer/copier.h"
#include "runtime/transfer/takeover_bfloat16.h"

#include <string.h>
#include <sys/param.h>

enum {
    STEP_BYTES = 1 << 20,
    PAIR_INDEX_BYTES = sizeof(int32_t)
};

/* Two buffers of STEP_BYTES, and the copies that are under way to or from them. */
typedef struct {
    pinned_t *pinned;
    copier_t copier;
} bench_t;

static CUresult open_bench(bench_t *bench, onc_gpu_t *gpu)
{
    *bench = (bench_t){onc_pinned_take(gpu, (size_t)2 * STEP_BYTES),
                       {.stream = gpu->streams[ONC_STREAM_SETUP], .avoids_compute_engine = true}};
    return bench->pinned != NULL ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void close_bench(bench_t *bench)
{
    onc_pinned_give_back(bench->pinned);
}

#define OPEN_BENCH(gpu)                                                                            \
    __attribute__((cleanup(close_bench))) bench_t bench;                                           \
    ONC_TRY(open_bench(&bench, gpu))

static CUresult finish(bench_t *bench)
{
    CUresult queued = copier_finish(&bench->copier);
    CUresult ended = ONC_CUDA(cuStreamSynchronize, bench->copier.stream);
    return queued != CUDA_SUCCESS ? queued : ended;
}

/* A kernel's address may be of pinned host memory too. */
static void move(bench_t *bench, uint64_t address, size_t bytes, size_t offset,
                 direction_t direction)
{
    void *host = NULL;
    if (onc_pointer_on_device((void *)address, NULL)) {
        const onc_end_t end = end_at(address, ONC_DEVICE);
        copier_add(&bench->copier, &end, 0, bytes, bench->pinned, offset, direction);
    } else if (pointer_attribute(address, CU_POINTER_ATTRIBUTE_HOST_POINTER, (void *)&host) ==
                   CUDA_SUCCESS &&
               host != NULL) {
        char *packed = bench->pinned->memory + offset;
        memcpy(direction == TO_PACKED ? packed : host, direction == TO_PACKED ? host : packed,
               bytes);
    } else {
        bench->copier.result = CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult takeover_read(onc_gpu_t *gpu, void *to, uint64_t from, size_t bytes)
{
    OPEN_BENCH(gpu);
    for (size_t done = 0, step = 0; done < bytes; done += step) {
        step = MIN(bytes - done, STEP_BYTES);
        move(&bench, from + done, step, 0, TO_PACKED);
        ONC_TRY(finish(&bench));
        memcpy((char *)to + done, bench.pinned->memory, step);
    }
    return CUDA_SUCCESS;
}

CUresult takeover_write(onc_gpu_t *gpu, uint64_t to, const void *from, size_t bytes)
{
    OPEN_BENCH(gpu);
    memcpy(bench.pinned->memory, from, bytes);
    move(&bench, to, bytes, 0, FROM_PACKED);
    return finish(&bench);
}

/* Copies and reductions. */

/* The bytes of a pair's value, if padding follows that or the pair, and otherwise 0. */
static size_t padded_value_bytes(const reduction_t *reduction)
{
    if (!onc_element_has_gap(reduction->element)) {
        return 0;
    }
    return reduction->element == ELEMENT_i16_i32 ? sizeof(int16_t) : sizeof(int64_t);
}

/* Padding is neither written nor, at the end of a buffer, read. */
static void move_elements(bench_t *bench, const reduction_t *reduction, uint64_t address,
                          size_t bytes, size_t offset, direction_t direction)
{
    size_t value_bytes = reduction != NULL ? padded_value_bytes(reduction) : 0;
    if (value_bytes == 0) {
        move(bench, address, bytes, offset, direction);
        return;
    }
    size_t extent = onc_element_extent(reduction->element);
    const size_t fields[][2] = {{0, value_bytes}, {extent / 2, PAIR_INDEX_BYTES}};
    for (int i = 0; i < 2; i++) {
        copier_add_column(&bench->copier, address + fields[i][0], bench->pinned,
                          offset + fields[i][0], (column_t){fields[i][1], extent, bytes / extent},
                          direction);
    }
}

/* Source i + 1 is read before target i is written, as in the kernels, since they may be the same.
 */
static CUresult fold_step(bench_t *bench, const reduction_t *reduction, const task_t *task,
                          const uint64_t *addresses, uint64_t first)
{
    const uint64_t *sources = addresses + task->first_source;
    const uint64_t *targets = addresses + task->first_target;
    size_t bytes = MIN(task->bytes - first, STEP_BYTES);
    size_t total = 0;
    for (unsigned i = 0; i < task->sources; i++) {
        size_t next = i == 0 ? total : STEP_BYTES - total;
        move_elements(bench, reduction, sources[i] + first, bytes, next, TO_PACKED);
        if (i > 0 && task->fold == FOLD_PREFIX && targets[i - 1] != 0) {
            move_elements(bench, reduction, targets[i - 1] + first, bytes, total, FROM_PACKED);
        }
        ONC_TRY(finish(bench));
        if (i > 0 && reduction != NULL) {
            reduction_apply(*reduction, bench->pinned->memory + total, bench->pinned->memory + next,
                            bytes);
        }
        total = next;
    }
    for (unsigned i = task->fold == FOLD_PREFIX ? task->targets - 1U : 0; i < task->targets; i++) {
        if (targets[i] != 0) {
            move_elements(bench, reduction, targets[i] + first, bytes, total, FROM_PACKED);
        }
    }
    return finish(bench);
}

static CUresult run_task(onc_gpu_t *gpu, const reduction_t *reduction, const task_t *task,
                         const uint64_t *addresses)
{
    if (reduction != NULL && reduction->element == ELEMENT_bf16) {
        return takeover_bfloat16(gpu, reduction, task, addresses);
    }
    OPEN_BENCH(gpu);
    for (uint64_t first = 0; first < task->bytes; first += STEP_BYTES) {
        ONC_TRY(fold_step(&bench, reduction, task, addresses, first));
    }
    return CUDA_SUCCESS;
}

CUresult takeover_copy(onc_gpu_t *gpu, uint64_t to, uint64_t from, uint64_t bytes)
{
    const task_t task = {.bytes = bytes, .sources = 1, .first_target = 1, .targets = 1};
    return run_task(gpu, NULL, &task, (const uint64_t[]){from, to});
}

static CUresult run_tasks(const launcher_t *launcher)
{
    ONC_IN_CONTEXT(launcher->gpu);
    for (unsigned i = 0; i < launcher->tasks; i++) {
        ONC_TRY(run_task(launcher->gpu, launcher->reduction, &launcher->batch.tasks[i],
                         launcher->batch.addresses));
    }
    return CUDA_SUCCESS;
}

/* Copies with gaps. */

typedef struct {
    const strided_t *data;
    run_t *runs;
} walk_t;

/* Only the runs themselves tell how many inner ones follow them. */
static CUresult fetch_runs(onc_gpu_t *gpu, walk_t *walk)
{
    const strided_t *data = walk->data;
    for (size_t fetched = 0, known = data->run_count; fetched < known;) {
        run_t *runs = realloc(walk->runs, known * sizeof *runs);
        if (runs == NULL) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        walk->runs = runs;
        ONC_TRY(takeover_read(gpu, runs + fetched, data->runs + fetched * sizeof *runs,
                              (known - fetched) * sizeof *runs));
        for (size_t end = known; fetched < end; fetched++) {
            const run_t *run = &runs[fetched];
            if (run->inner_count > 0) {
                known = MAX(known, (size_t)data->run_count + run->first_inner + run->inner_count);
            }
        }
    }
    return CUDA_SUCCESS;
}

static const run_t *run_at(const run_t *runs, uint32_t count, uint64_t position)
{
    while (count > 1) {
        uint32_t half = count / 2;
        bool is_later = runs[half].packed_start <= position;
        runs += is_later ? half : 0;
        count = is_later ? count - half : half;
    }
    return runs;
}

/* The address of the byte at that position of the copy. It shortens `bytes` to what adjoins it. */
static uint64_t stretch_at(const walk_t *walk, uint64_t position, uint64_t *bytes)
{
    const strided_t *data = walk->data;
    uint64_t address = data->base;
    position += data->first;
    for (unsigned i = 0; i < data->level_count; i++) {
        uint64_t block_bytes = data->levels[i].block_bytes;
        address += position / block_bytes * (uint64_t)data->levels[i].stride;
        position %= block_bytes;
        *bytes = MIN(*bytes, block_bytes - position);
    }
    const run_t *runs = walk->runs;
    for (uint32_t count = runs != NULL ? data->run_count : 0; count != 0;) {
        const run_t *run = run_at(runs, count, position);
        position -= run->packed_start;
        address += (uint64_t)run->offset + position / run->block_bytes * (uint64_t)run->stride;
        position %= run->block_bytes;
        *bytes = MIN(*bytes, run->block_bytes - position);
        count = run->inner_count;
        runs = count != 0 ? walk->runs + data->run_count + run->first_inner : NULL;
    }
    return address + position;
}

static CUresult move_stretches(bench_t *bench, const walk_t *walk, uint64_t first, uint64_t bytes,
                               direction_t direction)
{
    for (uint64_t done = 0, length = 0; done < bytes; done += length) {
        length = bytes - done;
        uint64_t address = stretch_at(walk, first + done, &length);
        move(bench, address, length, done, direction);
    }
    return finish(bench);
}

static CUresult copy_walks(onc_gpu_t *gpu, walk_t *to, walk_t *from, uint64_t total)
{
    ONC_TRY(fetch_runs(gpu, from));
    ONC_TRY(fetch_runs(gpu, to));
    OPEN_BENCH(gpu);
    for (uint64_t first = 0; first < total; first += STEP_BYTES) {
        uint64_t bytes = MIN(total - first, STEP_BYTES);
        ONC_TRY(move_stretches(&bench, from, first, bytes, TO_PACKED));
        ONC_TRY(move_stretches(&bench, to, first, bytes, FROM_PACKED));
    }
    return CUDA_SUCCESS;
}

static CUresult run_row(onc_gpu_t *gpu, const row_t *row)
{
    if (row->unit == 0) {
        return run_task(gpu, NULL, &row->task, row->addresses);
    }
    walk_t from = {&row->from, NULL};
    walk_t to = {&row->to, NULL};
    CUresult result = copy_walks(gpu, &to, &from, row->task.bytes);
    free(from.runs);
    free(to.runs);
    return result;
}

static CUresult run_rows(const launcher_t *launcher, const row_list_t *list)
{
    ONC_IN_CONTEXT(launcher->gpu);
    for (unsigned i = 0; i < list->count; i++) {
        ONC_TRY(run_row(launcher->gpu, row_of(list, i)));
    }
    return CUDA_SUCCESS;
}

const kernel_stand_in_t takeover = {run_tasks, run_rows};
