/* The allocations of this process that peers may map, and noticing when they are freed. */
#ifndef ONC_RUNTIME_IPC_EXPORTS_H
#define ONC_RUNTIME_IPC_EXPORTS_H

#include "runtime/cuda/gpu.h"
#include "runtime/datatype/block.h"
#include "runtime/shm/segment.h"

/* What onc_export_acquire returns when the table or /dev/shm is full. */
#define ONC_ERROR_NO_SHARED_MEMORY CUDA_ERROR_OPERATING_SYSTEM

/* Gives the allocation's index in the segment's table, which is valid until onc_export_release. */
ONC_EXPORT CUresult onc_export_acquire(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index);
ONC_EXPORT void onc_export_release(int index);

/*
 * Withdraws exports that the application has freed, and wakes peers to unmap them. CUDA does not
 * announce a free, so each export has to be queried. This checks only the most recently used and
 * the largest, and so costs the same however many there are.
 */
ONC_EXPORT void onc_exports_sweep(void);

/* The same for every export. It holds up no other thread meanwhile. */
ONC_EXPORT void onc_exports_sweep_all(void);

/*
 * Whether a peer still maps freed memory at or near this allocation's address, so that CUDA would
 * not let it map this one. Once this is false it stays so. It takes time for each export.
 */
ONC_EXPORT bool onc_exports_obstruct(const onc_pointer_t *pointer);

/* Whether a peer still maps freed memory. False after a second, or if that peer's GPU is busy. */
ONC_EXPORT bool onc_exports_returning(void);

void exports_stop(void);

/* eligibility.c */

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

/* rdma_flush.c */

/* Before other GPUs are told to read this one's memory. It takes a microsecond, if needed. */
ONC_EXPORT CUresult onc_rdma_flush(const onc_gpu_t *gpu);

#endif
