/*
 * A graph holds a kernel's arguments and nothing about the memory that they name. So it stands for
 * any launch with equal arguments, whatever has been freed or mapped in between.
 *
 * Making a graph can wait for all of the context's work. So all are made at once while it is idle,
 * and only given other arguments later.
 */
#include "runtime/kernels/replay.h"

#include "runtime/cuda/idle.h"
#include "runtime/kernels/module.h"

#include <string.h>

typedef struct {
    launch_t launch; /* its kernel is NULL while the graph stands for none */
    union {
        batch_t batch;
        rows_t rows;
    } arguments;
} recording_t;

/* Launches are counted by their hash alone, so that one that never recurs costs little. */
typedef struct {
    uint64_t clock;
    uint64_t hashes[MOST_REPLAYS], last_seen[MOST_REPLAYS];
    unsigned sightings[MOST_REPLAYS];
    recording_t recordings[MOST_REPLAYS];
    atomic_bool reserved;
    CUgraph original; /* of all the graphs; it must outlive them */
    CUgraphNode node;
    CUgraphExec graphs[MOST_REPLAYS];
} replays_t;

/* A graph that is still running is freed when it ends. */
static void destroy_replays(void *part, bool context_alive)
{
    replays_t *replays = part;
    for (int i = 0; context_alive && i < MOST_REPLAYS && replays->graphs[i] != NULL; i++) {
        ONC_CUDA(cuGraphExecDestroy, replays->graphs[i]);
    }
    if (context_alive && replays->original != NULL) {
        ONC_CUDA(cuGraphDestroy, replays->original);
    }
}

static replays_t *replays_of(onc_gpu_t *gpu)
{
    static const onc_part_class_t class = {sizeof(replays_t), NULL, destroy_replays};
    replays_t *replays = NULL;
    onc_gpu_part(gpu, ONC_PART_REPLAYS, &class, (void **)&replays);
    return replays;
}

static CUDA_KERNEL_NODE_PARAMS node_of(CUfunction kernel, grid_t grid, void **arguments)
{
    return (CUDA_KERNEL_NODE_PARAMS){.func = kernel,
                                     .gridDimX = grid.columns,
                                     .gridDimY = grid.rows,
                                     .gridDimZ = 1,
                                     .blockDimX = grid.threads,
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .kernelParams = arguments};
}

static void make_graphs(onc_gpu_t *gpu, replays_t *replays)
{
    batch_t nothing = {0};
    void *arguments[] = {&nothing};
    CUDA_KERNEL_NODE_PARAMS node =
        node_of(kernel_module_of(gpu)->copy, (grid_t){1, 1, 1}, arguments);
    CUstream stream = gpu->streams[ONC_STREAM_SETUP];
    if (ONC_CUDA(cuGraphCreate, &replays->original, 0) != CUDA_SUCCESS ||
        ONC_CUDA(cuGraphAddKernelNode, &replays->node, replays->original, NULL, 0, &node) !=
            CUDA_SUCCESS) {
        return;
    }
    CUgraphExec graph = NULL;
    for (int i = 0; i < MOST_REPLAYS &&
                    ONC_CUDA(cuGraphInstantiate, &graph, replays->original, 0) == CUDA_SUCCESS;
         i++) {
        replays->graphs[i] = graph;
        ONC_CUDA(cuGraphUpload, graph, stream);
    }
    ONC_CUDA(cuStreamSynchronize, stream);
}

void onc_replays_reserve(onc_gpu_t *gpu)
{
    replays_t *replays = replays_of(gpu);
    if (replays == NULL || replays->reserved || onc_module_load(gpu) != CUDA_SUCCESS) {
        return;
    }
    ONC_KEEP_IDLE(gpu, ONC_FOR_SET_UP);
    ONC_IN_CONTEXT(gpu);
    ONC_LOCKED(&gpu->lock);
    if (is_idle && !atomic_exchange(&replays->reserved, true)) {
        make_graphs(gpu, replays);
    }
}

/* hash_more goes byte by byte, which is too slow for every launch. */
static uint64_t hash_of(const launch_t *launch)
{
    uint64_t hash = (uintptr_t)launch->kernel;
    for (int part = 0; part < 2; part++) {
        const char *words = (const char *)launch->arguments + launch->used[part].offset;
        for (uint64_t word = 0, at = 0; at < launch->used[part].bytes; at += sizeof word) {
            memcpy(&word, words + at, sizeof word);
            hash = (hash << 19 | hash >> 45) + word;
        }
    }
    return hash;
}

static bool is_recording_of(const recording_t *recording, const launch_t *launch)
{
    bool same = recording->launch.kernel == launch->kernel &&
                memcmp(&recording->launch.grid, &launch->grid, sizeof(grid_t)) == 0 &&
                memcmp(recording->launch.used, launch->used, sizeof launch->used) == 0;
    for (int part = 0; same && part < 2; part++) {
        unsigned offset = launch->used[part].offset;
        same = memcmp((const char *)&recording->arguments + offset,
                      (const char *)launch->arguments + offset, launch->used[part].bytes) == 0;
    }
    return same;
}

/* A launch of the graph that is still running keeps its old arguments. */
static void record(replays_t *replays, int place, const launch_t *launch)
{
    recording_t *recording = &replays->recordings[place];
    recording->launch = *launch;
    memcpy(&recording->arguments, launch->arguments,
           launch->used[1].offset + launch->used[1].bytes);
    void *arguments[] = {&recording->arguments};
    CUDA_KERNEL_NODE_PARAMS node = node_of(launch->kernel, launch->grid, arguments);
    CUgraphExec graph = replays->graphs[place];
    if (graph == NULL ||
        ONC_CUDA(cuGraphExecKernelNodeSetParams, graph, replays->node, &node) != CUDA_SUCCESS) {
        recording->launch.kernel = NULL;
    }
}

/* Evicts the least recently seen, so a loop of more than MOST_REPLAYS launches makes no graphs. */
static int place_of(replays_t *replays, uint64_t hash)
{
    for (int i = 0; i < MOST_REPLAYS; i++) {
        if (replays->hashes[i] == hash) {
            return i;
        }
    }
    int oldest = 0;
    for (int i = 1; i < MOST_REPLAYS; i++) {
        oldest = replays->last_seen[i] < replays->last_seen[oldest] ? i : oldest;
    }
    replays->recordings[oldest].launch.kernel = NULL;
    replays->hashes[oldest] = hash;
    replays->sightings[oldest] = 0;
    return oldest;
}

bool replay(onc_gpu_t *gpu, onc_stream_t stream, const launch_t *launch, unsigned after,
            CUresult *result)
{
    replays_t *replays = replays_of(gpu);
    if (replays == NULL) {
        return false;
    }
    onc_lock(&gpu->lock);
    uint64_t hash = hash_of(launch);
    int place = place_of(replays, hash);
    if (replays->sightings[place] == after && !replays->reserved) {
        onc_unlock(&gpu->lock);
        onc_replays_reserve(gpu);
        onc_lock(&gpu->lock);
        place = place_of(replays, hash);
    }
    replays->last_seen[place] = ++replays->clock;
    if (replays->sightings[place] <= after && replays->sightings[place]++ == after) {
        ONC_IN_CONTEXT(gpu);
        record(replays, place, launch);
        if (!replays->reserved) {
            replays->sightings[place] = 0; /* A busy context is asked again later. */
        }
    }
    bool known = is_recording_of(&replays->recordings[place], launch);
    if (known) {
        *result = ONC_CUDA(cuGraphLaunch, replays->graphs[place], gpu->streams[stream]);
    }
    onc_unlock(&gpu->lock);
    return known;
}
