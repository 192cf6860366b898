/*
 * Every copy that messages, windows and staging make. A caller says what to copy, what it follows
 * and whom to tell. The engine gathers all that is ready on a GPU into one launch, and takes the
 * copy engines or a bounce buffer where kernels do not serve.
 */
#ifndef ONC_RUNTIME_TRANSFER_TRANSFER_H
#define ONC_RUNTIME_TRANSFER_TRANSFER_H

#include "runtime/cuda/event.h"
#include "runtime/kernels/reductions.h"
#include "runtime/progress/worklist.h"
#include "runtime/transfer/end.h"
#include "runtime/transfer/flags.h"

#include <sys/queue.h>

/* Whether a transfer follows the application's earlier work, as cuda/order.h defines that. */
typedef enum {
    ONC_AT_ONCE,
    ONC_AFTER_APPLICATION, /* it starts only once that work has ended */
    ONC_IN_STREAM_ORDER    /* it starts at once, and waits on the GPU, which saves a query */
} onc_order_t;

typedef struct onc_transfer onc_transfer_t;

/* These run on any thread, the background one too, so they neither block nor call Open MPI. */
typedef struct {
    /* Just before the start. CUDA_ERROR_NOT_READY puts that off, and other errors end it. */
    CUresult (*starting)(onc_transfer_t *transfer);
    /* Takes the place of onc_transfer_result. The engine has finished with the transfer. */
    void (*ended)(onc_transfer_t *transfer, CUresult result);
} onc_transfer_hooks_t;

/* At least one end is on a device. Members that are not given start out zeroed. */
struct onc_transfer {
    onc_gpu_t *gpu;
    onc_end_t from, to;
    size_t bytes;
    onc_order_t order;
    bool by_kernel; /* even to or from the host: quicker when small, unless ranks take turns */
    bool may_share_kernel; /* the same if several start together, and a kernel would not wait */
    bool by_copy_engine;   /* even within device memory, unless it has gaps */
    bool takes_no_turns;   /* no other rank is known to share the GPU without MPS */
    /* The background thread may make it. Its ends have no types, and no gaps unless kernels are
     * loaded. */
    bool unattended;
    bool may_recur; /* together with the same others, so that their launch may be worth a graph */
    /*
     * An atomic update of contiguous device memory. These keep their order, and one that has
     * started ends without an MPI call, so its hooks may hold a lock.
     */
    bool atomic;
    const reduction_t *reduction; /* NULL replaces the target's values */
    uint64_t old_values;          /* where those are copied first, or 0 */
    /*
     * These let an upload follow a download closely, even in another process. The download goes in
     * pieces and counts its bytes as they arrive, and the upload never gets ahead of that count.
     */
    _Atomic uint64_t *counts_in;
    const _Atomic uint64_t *limited_by; /* above 0 when it is submitted */
    const onc_transfer_hooks_t *hooks;

    /* The rest is the engine's. */
    work_link_t link;
    TAILQ_ENTRY(onc_transfer) queued;
    onc_event_t mark;
    size_t started_bytes;
    int holders; /* its queue, and each batch that has a part of it */
    CUresult error;
    _Atomic CUresult result;
};

/* From any thread. It starts in a later poll, and must stay where it is until it has ended. */
ONC_EXPORT void onc_transfer_submit(onc_transfer_t *transfer);

/* Ends what has finished, and starts what is ready. Open MPI's progress loop calls this too. */
ONC_EXPORT void onc_transfers_poll(void);

/* The same for the background thread, and for unattended transfers alone. True if any are left. */
ONC_EXPORT bool onc_transfers_poll_unattended(void);

/* CUDA_ERROR_NOT_READY until a submitted transfer has ended. */
static inline CUresult onc_transfer_result(const onc_transfer_t *transfer)
{
    return atomic_load_explicit(&transfer->result, memory_order_acquire);
}

/* For an `ended` hook that leaves the rest to a caller of onc_transfer_result. */
static inline void onc_transfer_set_result(onc_transfer_t *transfer, CUresult result)
{
    atomic_store_explicit(&transfer->result, result, memory_order_release);
}

/* Waits for a submitted transfer that follows no work. It makes no MPI progress meanwhile. */
ONC_EXPORT CUresult onc_transfer_await(const onc_transfer_t *transfer);

/* For a caller that cannot return without the data. It makes no MPI progress either. */
ONC_EXPORT CUresult onc_transfer_run(onc_transfer_t *transfer);

/* Loads the kernels, without which a type with gaps cannot be copied within a GPU. */
ONC_EXPORT CUresult onc_transfer_load_kernels(onc_gpu_t *gpu);

/* The MPI error code for a transfer's result. It explains the first failure to the user. */
ONC_EXPORT int onc_transfer_error(CUresult result);

/* Ends the job, for a failure that cannot be passed on to all who wait for the data. */
ONC_EXPORT _Noreturn void onc_transfer_abort(CUresult result);

#endif
