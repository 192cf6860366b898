/*
 * Scratch in each process's shared segment, which its owner and its peers pin. Copies to and from
 * it run on the copy engines, so processes that share a GPU without MPS need no turn for them.
 */
#ifndef ONC_RUNTIME_MEMORY_HOST_SCRATCH_H
#define ONC_RUNTIME_MEMORY_HOST_SCRATCH_H

#include "runtime/memory/pinned.h"
#include "runtime/memory/scratch.h"
#include "runtime/shm/segment.h"

#include <sys/param.h>

/* Takes room in this process's own. NULL if there is none. Give it back as any other scratch. */
ONC_EXPORT pinned_t *onc_host_scratch_take(onc_gpu_t *gpu, size_t bytes, scratch_chunk_t **chunk,
                                           uint64_t *offset);

/* That process's scratch, once its owner has taken some. NULL if it cannot be pinned for the GPU.
 */
ONC_EXPORT pinned_t *onc_host_scratch_pinned(onc_gpu_t *gpu, const peer_t *peer);

/* It starts on a page of its own, whatever the size of pages. */
static inline char *onc_host_scratch_of(const peer_t *peer)
{
    return (char *)peer->segment + roundup(offsetof(segment_t, host_scratch), LARGEST_PAGE);
}

#endif
