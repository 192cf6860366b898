#include "runtime/ipc/flush.h"

#include <stddef.h>

static void (*_Atomic flushes[ONC_IPC_CACHES])(void);

void onc_ipc_set_flush(onc_ipc_cache_t cache, void (*flush)(void))
{
    flushes[cache] = flush;
}

void onc_ipc_flush(void)
{
    for (int i = 0; i < ONC_IPC_CACHES; i++) {
        void (*flush)(void) = flushes[i];
        if (flush != NULL) {
            flush();
        }
    }
}
