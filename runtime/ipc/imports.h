/* The peer's side of an export: opening and closing each kind of handle. */
#ifndef ONC_RUNTIME_IPC_IMPORTS_H
#define ONC_RUNTIME_IPC_IMPORTS_H

#include "runtime/shm/segment.h"

typedef struct {
    export_kind_t kind;
    CUdeviceptr address;
    uint64_t size;
    struct imported_pool *pool;
    struct address_mirror *mirror;
} imported_t;

/* Of any kind but a span. Pieces of one reservation keep their distances from each other. */
CUresult import_open(onc_gpu_t *gpu, const peer_t *peer, const export_t *export,
                     imported_t *imported);

/* Also after the context has gone, which virtual and pool memory outlive. */
void import_close(onc_gpu_t *gpu, const imported_t *imported);

#endif
