/* Device memory of our own, which peers can map. It is allocated when first needed, and kept. */
#ifndef ONC_RUNTIME_MEMORY_SCRATCH_H
#define ONC_RUNTIME_MEMORY_SCRATCH_H

#include "runtime/cuda/gpu.h"

/* Each use has a pool of its own, so that none can starve another. */
typedef enum {
    /* For collectives: a third of the limit on scratch each. */
    SCRATCH_INPUT,
    SCRATCH_OUTPUT,
    SCRATCH_PARTIALS, /* results on their way between GPUs */
    /* For messages. */
    SCRATCH_MESSAGES,  /* up to the limit */
    SCRATCH_FRAGMENTS, /* two buffers for sends that a receive has matched, which so come free */
    SCRATCH_COUNT
} scratch_t;

/* Each has a chunk of its own, so that one is filled again while the other is being read. */
enum {
    FRAGMENTS_IN_SCRATCH = 2
};

/* One allocation. It is filled from the start, and is empty again once it has no users. */
typedef struct {
    onc_pointer_t pointer;
    size_t used;
    atomic_int users;
} scratch_chunk_t;

/* For the owner of a chunk, with its lock held. The second follows the first, and gives an address.
 */
bool scratch_chunk_has_room(scratch_chunk_t *chunk, size_t bytes);
uint64_t scratch_chunk_take(scratch_chunk_t *chunk, size_t bytes);

/* CUDA_ERROR_OUT_OF_MEMORY if the pool or the device has no room now. */
ONC_EXPORT CUresult onc_scratch_take(onc_gpu_t *gpu, scratch_t kind, size_t bytes,
                                     scratch_chunk_t **chunk, uint64_t *address);

/* The same, but it allocates nothing. */
ONC_EXPORT CUresult onc_scratch_reuse(onc_gpu_t *gpu, scratch_t kind, size_t bytes,
                                      scratch_chunk_t **chunk, uint64_t *address);

static inline void onc_scratch_give_back(scratch_chunk_t *chunk)
{
    chunk->users--;
}

/* Allocates a third of the limit for an empty pool. The holder of the launch lock may use all of a
 * pool for collectives. */
ONC_EXPORT CUresult onc_scratch_get(onc_gpu_t *gpu, scratch_t kind, uint64_t *address);

/* The size of one of `parts` equal parts of a third of the limit: a multiple of 16, possibly 0. */
ONC_EXPORT uint64_t onc_scratch_share(int parts);

#endif
