/*
 * A graph holds a kernel's arguments and nothing about the memory that they name. So it stands for
 * any launch with equal arguments, whatever has been freed or mapped in between.
 */
#include "collectives/kernels/replay.h"

#include <string.h>

typedef struct {
    CUfunction kernel;
    grid_t grid;
    unsigned addresses;
    batch_t batch;
    CUgraphExec graph;
} recording_t;

/* Launches are counted by their hash alone, so that one that never recurs costs little. */
typedef struct {
    pthread_mutex_t lock;
    uint64_t clock;
    uint64_t hashes[MOST_REPLAYS], last_seen[MOST_REPLAYS];
    unsigned sightings[MOST_REPLAYS];
    recording_t recordings[MOST_REPLAYS];
} replays_t;

static CUresult create_replays(onc_gpu_t *gpu, void *part)
{
    (void)gpu;
    pthread_mutex_init(&((replays_t *)part)->lock, NULL);
    return CUDA_SUCCESS;
}

/* A graph that is still running is freed when it ends. */
static void erase(recording_t *recording)
{
    if (recording->graph != NULL) {
        onc_cuda.cuGraphExecDestroy(recording->graph);
        recording->graph = NULL;
    }
}

static void destroy_replays(void *part, bool context_alive)
{
    replays_t *replays = part;
    for (int i = 0; context_alive && i < MOST_REPLAYS; i++) {
        erase(&replays->recordings[i]);
    }
    pthread_mutex_destroy(&replays->lock);
}

/* hash_more goes byte by byte, which is too slow for every launch. */
static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_of(const launch_t *launch)
{
    uint64_t hash = mix((uintptr_t)launch->kernel, launch->batch->signal.flag);
    hash = mix(hash, launch->batch->signal.finished_blocks);
    for (unsigned i = 0; i < launch->grid.rows; i++) {
        hash = mix(hash, launch->batch->tasks[i].bytes << 1 | launch->batch->tasks[i].fold);
    }
    for (unsigned i = 0; i < launch->addresses; i++) {
        hash = mix(hash, launch->batch->addresses[i]);
    }
    return hash;
}

static bool is_recording_of(const recording_t *recording, const launch_t *launch)
{
    const batch_t *kept = &recording->batch;
    const batch_t *batch = launch->batch;
    return recording->kernel == launch->kernel && recording->addresses == launch->addresses &&
           memcmp(&recording->grid, &launch->grid, sizeof(grid_t)) == 0 &&
           memcmp(&kept->signal, &batch->signal, sizeof(signal_t)) == 0 &&
           memcmp(kept->tasks, batch->tasks, launch->grid.rows * sizeof(task_t)) == 0 &&
           memcmp(kept->addresses, batch->addresses, launch->addresses * sizeof(uint64_t)) == 0;
}

static void record(recording_t *recording, const launch_t *launch)
{
    *recording =
        (recording_t){launch->kernel, launch->grid, launch->addresses, *launch->batch, NULL};
    const CUDA_KERNEL_NODE_PARAMS parameters = {.func = launch->kernel,
                                                .gridDimX = launch->grid.columns,
                                                .gridDimY = launch->grid.rows,
                                                .gridDimZ = 1,
                                                .blockDimX = launch->grid.threads,
                                                .blockDimY = 1,
                                                .blockDimZ = 1,
                                                .kernelParams = (void *[]){&recording->batch}};
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    if (onc_cuda.cuGraphCreate(&graph, 0) != CUDA_SUCCESS) {
        return;
    }
    if (onc_cuda.cuGraphAddKernelNode(&node, graph, NULL, 0, &parameters) != CUDA_SUCCESS ||
        onc_cuda.cuGraphInstantiate(&recording->graph, graph, 0) != CUDA_SUCCESS) {
        recording->graph = NULL;
    }
    onc_cuda.cuGraphDestroy(graph);
}

/* A cycle of more launches than fit forgets each before it recurs, and so makes no graphs. */
static int place_of(replays_t *replays, uint64_t hash)
{
    int oldest = 0;
    for (int i = 0; i < MOST_REPLAYS; i++) {
        if (replays->hashes[i] == hash) {
            return i;
        }
        oldest = replays->last_seen[i] < replays->last_seen[oldest] ? i : oldest;
    }
    erase(&replays->recordings[oldest]);
    replays->hashes[oldest] = hash;
    replays->sightings[oldest] = 0;
    return oldest;
}

bool replay(onc_gpu_t *gpu, onc_stream_t stream, const launch_t *launch, unsigned after,
            CUresult *result)
{
    static const onc_part_class_t class = {sizeof(replays_t), create_replays, destroy_replays};
    replays_t *replays = NULL;
    if (onc_gpu_part(gpu, ONC_PART_REPLAYS, &class, (void **)&replays) != CUDA_SUCCESS) {
        return false;
    }
    pthread_mutex_lock(&replays->lock);
    int place = place_of(replays, hash_of(launch));
    recording_t *recording = &replays->recordings[place];
    replays->last_seen[place] = ++replays->clock;
    if (replays->sightings[place] <= after && replays->sightings[place]++ == after) {
        record(recording, launch);
    }
    bool known = recording->graph != NULL && is_recording_of(recording, launch);
    if (known) {
        *result = onc_cuda.cuGraphLaunch(recording->graph, gpu->streams[stream]);
    }
    pthread_mutex_unlock(&replays->lock);
    return known;
}
