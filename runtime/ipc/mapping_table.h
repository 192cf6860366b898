/*
 * The index of the mapping cache. It finds a mapping and the stale ones in
 * a time that does not depend on how many there are. The caller holds the cache's lock.
 */
#ifndef ONC_RUNTIME_IPC_MAPPING_TABLE_H
#define ONC_RUNTIME_IPC_MAPPING_TABLE_H

#include "runtime/ipc/imports.h"
#include "runtime/ipc/mappings.h"

#include <sys/queue.h>

struct mapping {
    TAILQ_ENTRY(mapping) link;
    mapping_t *same_export; /* the next mapping of this export, in another context */
    peer_t *peer;
    int export;
    uint64_t buffer_id;
    onc_gpu_t *gpu;
    uint64_t shift;
    int users;
    bool listed; /* it is in the table */
    bool stale;  /* its owner has withdrawn it, or its context is gone */
    imported_t imported;
    /* A span has nothing imported but its place, and is a user of each of its pieces. */
    mapping_t **pieces;
    size_t piece_count;
};

static inline export_t *export_of(const mapping_t *mapping)
{
    return &mapping->peer->segment->exports[mapping->export];
}

void mapping_table_add(mapping_t *mapping);
void mapping_table_remove(mapping_t *mapping);

/* NULL if there is none. */
mapping_t *mapping_table_find(const onc_gpu_t *gpu, const peer_t *peer, int export);

/* Both give the first of a list, which goes on through `link`. No mapping is in both. */
mapping_t *mapping_table_oldest(void);
mapping_t *mapping_table_stale(void);

/* The table must be empty. */
void mapping_table_stop(void);

#endif
