/* The owner's side of an export: the handle by which each kind of memory is shared. */
#ifndef ONC_RUNTIME_IPC_HANDLES_H
#define ONC_RUNTIME_IPC_HANDLES_H

#include "runtime/shm/segment.h"

/*
 * Whether virtual or pool memory was made to be shared, and one export could hold all of
 * [low, high). If so, `pointer` becomes what has to be exported.
 */
bool handle_covers(onc_pointer_t *pointer, uintptr_t low, uintptr_t high);

/* These two need the exports' lock, and the first needs a context. */
CUresult handle_make(export_t *export, const onc_pointer_t *pointer);
void handle_drop(export_t *export);

bool export_was_freed(uint64_t base, uint64_t buffer_id);

#endif
