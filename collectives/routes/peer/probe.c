#include "collectives/routes/peer/probe.h"

#include "runtime/cuda/idle.h"
#include "runtime/kernels/launcher.h"
#include "runtime/util/hash.h"

#include <stddef.h>

enum {
    BLOCK_WORDS = 32
};

typedef uint64_t words_t[BLOCK_WORDS];

/* By the rank at the other end. */
typedef struct {
    words_t offered[MOST_RANKS_PER_GPU], written[MOST_RANKS_PER_GPU], read[MOST_RANKS_PER_GPU];
} probe_t;

#define BLOCK_AT(probe, member, rank)                                                              \
    ((probe) + offsetof(probe_t, member) + (size_t)(rank) * sizeof(words_t))

static bool launches(const node_t *node, int rank)
{
    return (node->launchers >> rank & 1) != 0;
}

static void make_pattern(int from, int to, uint64_t *words)
{
    for (int i = 0; i < BLOCK_WORDS; i++) {
        words[i] = hash_more(HASH_START, (int[]){from, to, i}, 3 * sizeof(int));
    }
}

static CUresult copy(onc_gpu_t *gpu, CUdeviceptr to, CUdeviceptr from)
{
    CUstream stream = gpu->streams[ONC_STREAM_SETUP];
    CUresult result = onc_cuda.cuMemcpyAsync(to, from, sizeof(probe_t), stream);
    return result == CUDA_SUCCESS ? onc_cuda.cuStreamSynchronize(stream) : result;
}

CUresult probe_make(const node_t *node, onc_gpu_t *gpu, CUdeviceptr *probe)
{
    probe_t start = {0};
    for (int rank = 0; rank < node->team.size; rank++) {
        make_pattern(node->team.self, rank, start.offered[rank]);
    }
    CUresult result = onc_cuda.cuMemAlloc(probe, sizeof start);
    return result == CUDA_SUCCESS ? copy(gpu, *probe, (CUdeviceptr)&start) : result;
}

CUresult probe_launch(const node_t *node, onc_gpu_t *gpu)
{
    int self = node->team.self;
    uint64_t own = node->control.views[self].input.address;
    launcher_t launcher;
    onc_launcher_open(&launcher, gpu, ONC_STREAM_KERNELS, NULL);
    for (int rank = 0; rank < node->team.size; rank++) {
        uint64_t theirs = node->control.views[rank].input.address;
        if (launches(node, rank)) {
            onc_launcher_add_copy(&launcher, sizeof(words_t), BLOCK_AT(own, offered, rank),
                                  BLOCK_AT(theirs, written, self));
            onc_launcher_add_copy(&launcher, sizeof(words_t), BLOCK_AT(theirs, offered, self),
                                  BLOCK_AT(own, read, rank));
        }
    }
    return onc_launcher_close(&launcher, node->control.flag_address);
}

CUresult probe_compare(const node_t *node, onc_gpu_t *gpu, CUdeviceptr probe, bool *matches)
{
    probe_t end = {0};
    CUresult result = copy(gpu, (CUdeviceptr)&end, probe);
    *matches = true;
    for (int rank = 0; rank < node->team.size; rank++) {
        words_t wanted;
        make_pattern(rank, node->team.self, wanted);
        *matches &=
            !launches(node, rank) || (memcmp(end.written[rank], wanted, sizeof wanted) == 0 &&
                                      memcmp(end.read[rank], wanted, sizeof wanted) == 0);
    }
    return result;
}

static void free_memory(void *probe, bool context_alive)
{
    (void)(context_alive && onc_cuda.cuMemFree((CUdeviceptr)probe));
}

void probe_free(onc_gpu_t *gpu, CUdeviceptr probe)
{
    onc_release_when_idle(gpu, free_memory, (void *)probe, sizeof(probe_t));
}
