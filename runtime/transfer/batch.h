/* Transfers, or parts of them, that start together and end together. */
#ifndef ONC_RUNTIME_TRANSFER_BATCH_H
#define ONC_RUNTIME_TRANSFER_BATCH_H

#include "runtime/transfer/claim.h"
#include "runtime/transfer/transfer.h"

/* Bytes [first, first + bytes) of a transfer. */
typedef struct {
    onc_transfer_t *transfer;
    size_t first, bytes;
    size_t in_bounce; /* their offset there, if one end is pageable */
    bool by_kernel;
    size_t kernel_bytes; /* its own and those of the parts that it has taken over, or 0 */
} batch_part_t;

typedef struct transfer_batch {
    STAILQ_ENTRY(transfer_batch) link;
    onc_gpu_t *gpu;
    onc_stream_t stream;
    batch_part_t *parts;
    unsigned count;
    size_t bytes;
    pinned_t *bounce; /* stands in for pageable memory */
    pinned_t *table;  /* the kernel's rows, if its arguments cannot hold them */
    launch_flag_t flag;
    onc_claim_t claim;
    onc_event_t copies_end, kernels_end;
} transfer_batch_t;

/*
 * Queues its work, with the context current. A transfer that cannot be made gets an error and is
 * left out. If the result is an error, nothing is under way and all of them have failed.
 */
CUresult batch_launch(transfer_batch_t *batch);

/* CUDA_ERROR_NOT_READY until its work has ended. The host takes over kernels that do not start. */
CUresult batch_poll(transfer_batch_t *batch);

/* Waits until nothing of it can touch memory any more. */
void batch_abandon(transfer_batch_t *batch, bool context_alive);

#endif
