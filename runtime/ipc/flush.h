/*
 * CUDA may refuse to map a peer's allocation while this process still maps a freed one in its
 * place, or maps the same one in another context. Both the runtime and btl/smcuda keep mappings, so
 * either cache may have to be flushed.
 */
#ifndef ONC_RUNTIME_IPC_FLUSH_H
#define ONC_RUNTIME_IPC_FLUSH_H

#include "runtime/util/export.h"

typedef enum {
    ONC_IPC_RUNTIME,
    ONC_IPC_SMCUDA,
    ONC_IPC_CACHES
} onc_ipc_cache_t;

/* `flush` unmaps all that is not in use. */
ONC_EXPORT void onc_ipc_set_flush(onc_ipc_cache_t cache, void (*flush)(void));

/* Flushes all caches, before a failed mapping is tried again. Hold no cache's lock. */
ONC_EXPORT void onc_ipc_flush(void);

#endif
