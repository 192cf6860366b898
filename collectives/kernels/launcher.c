#include "collectives/kernels/launcher.h"

#include <string.h>
#include <sys/param.h>

enum {
    CACHE_LINE = 128,
    WARP = 32,
    BLOCK_THREADS = 128,
    /* Many small blocks, each with a few vectors for each thread, reach the memory's speed. */
    VECTORS_PER_THREAD = 8,
    LEAST_WAVES = 8,
    MOST_WAVES = 128,
    WORTH_ALIGNING = 64 << 10
};

static CUresult launch(onc_gpu_t *gpu, onc_stream_t stream, CUfunction kernel,
                       const void *arguments, uint64_t items, unsigned rows)
{
    uint64_t processors = (uint64_t)gpu->multiprocessors;
    uint64_t blocks = 1;
    uint64_t threads = roundup(MAX(items, 1), WARP);
    /* A lone block signals without counting, which saves half a microsecond. */
    if (threads > KERNEL_THREADS) {
        threads = BLOCK_THREADS;
        blocks = howmany(items, threads);
        blocks = MIN(blocks, MAX(blocks / VECTORS_PER_THREAD, processors * LEAST_WAVES / rows));
        blocks = MAX(1, MIN(blocks, processors * MOST_WAVES));
    }
    void *parameters[] = {(void *)arguments};
    return onc_cuda.cuLaunchKernel(kernel, (unsigned)blocks, rows, 1, (unsigned)threads, 1, 1, 0,
                                   gpu->streams[stream], parameters, NULL);
}

static void flush(launcher_t *launcher, const flag_t *flag)
{
    CUfunction kernel = NULL;
    if (launcher->result == CUDA_SUCCESS) {
        launcher->result = module_batch_kernel(launcher->gpu, launcher->reduction, &kernel);
    }
    if (launcher->result == CUDA_SUCCESS) {
        uint64_t vectors = 0;
        for (unsigned i = 0; i < launcher->tasks; i++) {
            vectors = MAX(vectors, howmany(launcher->batch.tasks[i].bytes, VECTOR_BYTES));
        }
        launcher->batch.signal = (signal_t){0};
        if (flag != NULL) {
            launcher->batch.signal = (signal_t){
                flag->address, flag->value, module_block_counter(launcher->gpu, launcher->stream)};
        }
        launcher->result = launch(launcher->gpu, launcher->stream, kernel, &launcher->batch,
                                  vectors, launcher->tasks);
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

/* Vectors start on a cache line of the last target, if whole elements lead up to one. */
static void split_into_vectors(task_t *task, const uint64_t *addresses,
                               const reduction_t *reduction)
{
    unsigned count = task->sources + task->targets;
    uint64_t extent = reduction != NULL ? element_extent(reduction->element) : 1;
    uint64_t head = -addresses[count - 1] % CACHE_LINE;
    if (head % extent != 0 || (task->bytes < WORTH_ALIGNING && all_aligned(addresses, count, 0))) {
        head = 0;
    }
    task->aligned = all_aligned(addresses, count, head);
    if (!task->aligned && head < VECTOR_BYTES) {
        head += CACHE_LINE;
    }
    /* The last pair's gap may lie outside its allocation, as may a shifted load. */
    bool overreads = !task->aligned || (reduction != NULL && element_has_gap(reduction->element));
    uint64_t edges = head + (overreads ? VECTOR_BYTES : 0);
    task->head = (uint16_t)head;
    task->vectors = task->bytes > edges ? (task->bytes - edges) / VECTOR_BYTES : 0;
}

void launcher_open(launcher_t *launcher, onc_gpu_t *gpu, onc_stream_t stream,
                   const reduction_t *reduction)
{
    launcher->gpu = gpu;
    launcher->stream = stream;
    launcher->reduction = reduction;
    launcher->result = CUDA_SUCCESS;
    launcher->tasks = 0;
    launcher->addresses = 0;
}

void launcher_add(launcher_t *launcher, fold_t fold, uint64_t bytes, const uint64_t *sources,
                  unsigned source_count, const uint64_t *targets, unsigned target_count)
{
    if (bytes == 0 || source_count == 0 || target_count == 0) {
        return;
    }
    if (launcher->tasks == BATCH_TASKS ||
        launcher->addresses + source_count + target_count > BATCH_ADDRESSES) {
        flush(launcher, NULL);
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
}

void launcher_add_copy(launcher_t *launcher, uint64_t bytes, uint64_t source, uint64_t target)
{
    if (source != target) {
        launcher_add(launcher, FOLD_TOTAL, bytes, &source, 1, &target, 1);
    }
}

CUresult launcher_close(launcher_t *launcher, const flag_t *flag)
{
    bool had_tasks = launcher->tasks > 0;
    if (had_tasks) {
        flush(launcher, flag);
    } else if (flag != NULL && launcher->result == CUDA_SUCCESS) {
        launcher->result = onc_cuda.cuStreamWriteValue64(launcher->gpu->streams[launcher->stream],
                                                         flag->address, flag->value, 0);
    }
    /* On a device without stream writes, an empty task carries the flag. */
    if (launcher->result == CUDA_ERROR_NOT_SUPPORTED && flag != NULL && !had_tasks) {
        launcher->result = CUDA_SUCCESS;
        launcher->batch.tasks[launcher->tasks++] = (task_t){0};
        flush(launcher, flag);
    }
    return launcher->result;
}

CUresult launch_packing(onc_gpu_t *gpu, onc_stream_t stream, const packing_t *packing)
{
    CUfunction kernel = NULL;
    CUresult result = module_pack_kernel(gpu, &kernel);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    return launch(gpu, stream, kernel, packing, packing->bytes / packing->unit, 1);
}
