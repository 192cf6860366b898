/* The owner's side of an export: the handle by which each kind of memory is shared. */
#ifndef ONC_RUNTIME_IPC_HANDLES_H
#define ONC_RUNTIME_IPC_HANDLES_H

#include "runtime/shm/segment.h"

/*
 * Whether virtual or pool memory was made to be shared, at both ends of [low, high). If so, the
 * range of `pointer` becomes what has to be exported: for virtual memory, whole pieces.
 */
bool handle_covers(onc_pointer_t *pointer, uintptr_t low, uintptr_t high);

/*
 * These need the exports' lock, and those that make a handle need a context. They fill in all of
 * the export but its buffer id and its GPU. `pointer` is plain or pool memory.
 */
CUresult handle_make(export_t *export, const onc_pointer_t *pointer);
CUresult handle_make_piece(export_t *export, uintptr_t base, int device, uint64_t *buffer_id);
void handle_drop(export_t *export);

bool export_was_freed(uint64_t base, uint64_t buffer_id);

#endif
