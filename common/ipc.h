/*
 * CUDA may refuse to map a peer's allocation while this process still maps a freed one in its
 * place, or maps the same one in another context. Each plug-in keeps mappings, so each can be in
 * the way.
 */
#ifndef ONC_COMMON_IPC_H
#define ONC_COMMON_IPC_H

#include "common/export.h"

typedef enum {
    ONC_IPC_COLLECTIVES,
    ONC_IPC_POINT_TO_POINT,
    ONC_IPC_CACHES
} onc_ipc_cache_t;

/* `flush` unmaps all that is not in use. */
ONC_EXPORT void onc_ipc_set_flush(onc_ipc_cache_t cache, void (*flush)(void));

/* Before a second try. The caller holds no lock of its cache. */
ONC_EXPORT void onc_ipc_flush(void);

#endif
