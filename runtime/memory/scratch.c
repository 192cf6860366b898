#include "runtime/memory/scratch.h"

#include "runtime/kernels/arguments.h"
#include "runtime/observe/usage.h"
#include "runtime/util/limits.h"

#include <sys/param.h>

enum {
    BEST_ALIGNMENT = 512,
    SMALLEST_FOR_SENDS = 4 << 20,
    MOST_CHUNKS = 32
};

typedef struct {
    scratch_chunk_t chunks[MOST_CHUNKS];
    int count;
    size_t bytes;
} scratch_pool_t;

uint64_t onc_scratch_share(int parts)
{
    uint64_t bytes = onc_limits.scratch_bytes / 3 / (uint64_t)parts;
    return bytes - bytes % (bytes >= BEST_ALIGNMENT ? BEST_ALIGNMENT : VECTOR_BYTES);
}

static void destroy_pools(void *part, bool context_alive)
{
    scratch_pool_t *pools = part;
    for (const scratch_pool_t *pool = pools; pool < pools + SCRATCH_COUNT; pool++) {
        for (int i = 0; context_alive && i < pool->count; i++) {
            ONC_CUDA(cuMemFree, pool->chunks[i].pointer.base);
        }
        onc_usage.device_bytes -= pool->bytes;
    }
}

/* Each is at least as large as all before it, so that few are needed. */
static CUresult add_chunk(const onc_gpu_t *gpu, scratch_t kind, scratch_pool_t *pool, size_t bytes)
{
    bool is_for_sends = kind == SCRATCH_MESSAGES;
    size_t room = onc_limits.scratch_bytes / (is_for_sends ? 1 : 3) - pool->bytes;
    size_t size =
        MIN(room, MAX(roundup(bytes, is_for_sends ? SMALLEST_FOR_SENDS : 1), pool->bytes));
    if (pool->count == MOST_CHUNKS || bytes > size || size == 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUdeviceptr address = 0;
    ONC_IN_CONTEXT(gpu);
    ONC_TRY(ONC_CUDA(cuMemAlloc, &address, size));
    if (!onc_pointer_on_device((void *)address, &pool->chunks[pool->count].pointer)) {
        ONC_CUDA(cuMemFree, address);
        return CUDA_ERROR_INVALID_VALUE;
    }
    pool->count++;
    pool->bytes += size;
    onc_usage.device_bytes += size;
    return CUDA_SUCCESS;
}

bool scratch_chunk_has_room(scratch_chunk_t *chunk, size_t bytes)
{
    chunk->used = chunk->users > 0 ? chunk->used : 0;
    return chunk->used + bytes <= chunk->pointer.size;
}

uint64_t scratch_chunk_take(scratch_chunk_t *chunk, size_t bytes)
{
    uint64_t address = chunk->pointer.base + chunk->used;
    chunk->used += bytes;
    chunk->users++;
    return address;
}

static const onc_part_class_t pools_class = {SCRATCH_COUNT * sizeof(scratch_pool_t), NULL,
                                             destroy_pools};

static CUresult take(onc_gpu_t *gpu, scratch_t kind, size_t bytes, bool may_grow,
                     scratch_chunk_t **chunk, uint64_t *address)
{
    scratch_pool_t *pools = NULL;
    ONC_TRY(onc_gpu_part(gpu, ONC_PART_SCRATCH, &pools_class, (void **)&pools));
    scratch_pool_t *pool = &pools[kind];
    ONC_LOCKED(&gpu->lock);
    int index = 0;
    while (index < pool->count && !scratch_chunk_has_room(&pool->chunks[index], bytes)) {
        index++;
    }
    if (index == pool->count) {
        ONC_TRY(may_grow ? add_chunk(gpu, kind, pool, bytes) : CUDA_ERROR_OUT_OF_MEMORY);
    }
    *chunk = &pool->chunks[index];
    *address = scratch_chunk_take(
        *chunk, kind == SCRATCH_MESSAGES ? roundup(bytes, BEST_ALIGNMENT / 2) : bytes);
    return CUDA_SUCCESS;
}

CUresult onc_scratch_take(onc_gpu_t *gpu, scratch_t kind, size_t bytes, scratch_chunk_t **chunk,
                          uint64_t *address)
{
    return take(gpu, kind, bytes, true, chunk, address);
}

CUresult onc_scratch_reuse(onc_gpu_t *gpu, scratch_t kind, size_t bytes, scratch_chunk_t **chunk,
                           uint64_t *address)
{
    return take(gpu, kind, bytes, false, chunk, address);
}

CUresult onc_scratch_get(onc_gpu_t *gpu, scratch_t kind, uint64_t *address)
{
    scratch_pool_t *pools = NULL;
    ONC_TRY(onc_gpu_part(gpu, ONC_PART_SCRATCH, &pools_class, (void **)&pools));
    scratch_pool_t *pool = &pools[kind];
    ONC_LOCKED(&gpu->lock);
    int parts = kind == SCRATCH_FRAGMENTS ? FRAGMENTS_IN_SCRATCH : 1;
    while (pool->count < parts) {
        ONC_TRY(add_chunk(gpu, kind, pool, onc_scratch_share(parts)));
    }
    *address = pool->chunks[0].pointer.base;
    return CUDA_SUCCESS;
}
