/*
 * Peers' allocations, mapped into this process and kept until their owners free them.
 * Nothing is unmapped while its context is busy, and that may keep a new mapping from being made.
 */
#ifndef ONC_RUNTIME_IPC_MAPPINGS_H
#define ONC_RUNTIME_IPC_MAPPINGS_H

#include "runtime/shm/segment.h"

typedef struct mapping mapping_t;

/* An address within one of a peer's exports. */
typedef struct {
    peer_t *peer;
    int export;
    uint64_t *address;
} onc_import_t;

/*
 * Turns each address into ours. After an error, the first `*acquired` must still be released.
 * Another GPU's memory is mapped only if ipc/peer_access.h finds that sound.
 */
ONC_EXPORT CUresult onc_mappings_acquire(onc_gpu_t *gpu, const onc_import_t *imports, int count,
                                         mapping_t **mappings, int *acquired);

/* The same for one address, at the start of a call. `*mapping` is set only on success. */
ONC_EXPORT CUresult onc_mapping_acquire(onc_gpu_t *gpu, peer_t *peer, int export,
                                        mapping_t **mapping, uint64_t *address);

ONC_EXPORT void onc_mappings_release(mapping_t **mappings, int count);

/* Unmaps all that is not in use. */
ONC_EXPORT void onc_mappings_flush(void);

/* Unmaps what its owner has withdrawn. False if a context stays busy for that long. */
ONC_EXPORT bool onc_mappings_reap(uint64_t patience);

void mappings_stop(void);

#endif
