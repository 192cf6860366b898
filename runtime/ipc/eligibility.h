/* Which buffers peers should map, where a copy through scratch would do too. */
#ifndef ONC_RUNTIME_IPC_ELIGIBILITY_H
#define ONC_RUNTIME_IPC_ELIGIBILITY_H

#include "runtime/cuda/gpu.h"
#include "runtime/datatype/block.h"

/* Counts a use of the allocation. Mapping it costs as much as several calls, and so needs a few. */
ONC_EXPORT bool onc_export_recurs(const onc_pointer_t *pointer);

/* Whether it is virtual or pool memory that was made to be shared, and one handle covers it all. */
ONC_EXPORT bool onc_export_has_handle(const onc_pointer_t *pointer, bounds_t bounds);

/*
 * For virtual and pool memory, which CUDA IPC cannot export. If it was made to be shared, and
 * recurs or is known to be `lasting`, this exports it, and changes `pointer` into what
 * onc_export_acquire needs.
 */
ONC_EXPORT bool onc_export_by_handle(onc_gpu_t *gpu, onc_pointer_t *pointer, bounds_t bounds,
                                     bool lasting);

#endif
