/*
 * CUDA keeps memory that its owner has freed for as long as a peer maps it. These let the
 * application's own calls wait for it, so that it never finds that memory missing.
 */
#ifndef ONC_RUNTIME_IPC_RECLAIM_H
#define ONC_RUNTIME_IPC_RECLAIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* See onc_listener_t in cuda/hooks.h. */

void reclaim_context_has_ended(void);
bool reclaim_find_memory(size_t bytes, uint64_t since);
void reclaim_will_count_memory(void);

#endif
