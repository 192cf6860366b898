/* The allocations of this process that peers may map. */
#ifndef ONC_RUNTIME_IPC_EXPORTS_H
#define ONC_RUNTIME_IPC_EXPORTS_H

#include "runtime/cuda/gpu.h"
#include "runtime/datatype/block.h"
#include "runtime/shm/segment.h"

/* What onc_export_acquire returns when the table or /dev/shm is full. */
#define ONC_ERROR_NO_SHARED_MEMORY CUDA_ERROR_OPERATING_SYSTEM

enum {
    /* Mapping and unmapping cost as much as this many small calls lose by going another way. */
    USES_THAT_REPAY_MAPPING = 16
};

/* Whether the program has freed an allocation that peers had mapped for fewer uses than that. */
extern atomic_bool exports_have_died_young;

/* Gives the allocation's index in the segment's table, which is valid until onc_export_release. */
ONC_EXPORT CUresult onc_export_acquire(onc_gpu_t *gpu, const onc_pointer_t *pointer, int *index);
ONC_EXPORT void onc_export_release(int index);

bool exports_include(const onc_pointer_t *pointer);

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

/*
 * Counts a use of the allocation, by a call of so many bytes. Mapping it costs as much as several
 * calls, and so needs a few.
 */
ONC_EXPORT bool onc_export_recurs(const onc_pointer_t *pointer, size_t bytes);

/*
 * For calls that map at once otherwise. True if this use should not have the allocation mapped
 * yet, since the call is small and the program has been seen to free such buffers soon.
 */
ONC_EXPORT bool onc_export_is_premature(const onc_pointer_t *pointer, size_t bytes);

/* Whether it is virtual or pool memory that was made to be shared. */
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
