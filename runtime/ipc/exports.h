/* The allocations of this process that peers may map. */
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

/* Before that memory is freed: has peers unmap it. */
ONC_EXPORT void onc_exports_withdraw(uintptr_t address, size_t bytes);

/* The same after a context has ended. It asks the driver about each export. */
void exports_withdraw_freed(void);

/*
 * Whether a peer still maps freed memory at or near this allocation's address, so that CUDA would
 * not let it map this one.
 */
ONC_EXPORT bool onc_exports_obstruct(const onc_pointer_t *pointer);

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
