/*
 * A kernel cannot start while another one holds every multiprocessor, and that one may be waiting
 * for our result. So the launches of one piece of work carry a claim: a word in device memory that
 * each takes as it starts, unless the host has refused that. Those that are refused do nothing when
 * they run at last, and the copy engines and the CPU do their work instead.
 *
 * Nothing may be queued behind a kernel that has stalled, because that blocks a hardware queue
 * which the application's streams share. So where kernels may stall, each tells the host when it
 * starts, and whatever is to follow it waits for that.
 *
 * The owner of a claim must be able to make the same launches again:
 *
 *     open a launcher, call onc_claim_cover, add the work, and close it
 *     while onc_claim_poll gives CUDA_ERROR_NOT_READY:
 *         if onc_claim_needs_relaunch, do all that again
 */
#ifndef ONC_RUNTIME_TRANSFER_CLAIM_H
#define ONC_RUNTIME_TRANSFER_CLAIM_H

#include "runtime/cuda/event.h"
#include "runtime/kernels/launcher.h"

typedef enum {
    CLAIM_UNUSED,
    CLAIM_WAIVED, /* the launches have none, since they follow the default stream */
    CLAIM_LAUNCHED,
    CLAIM_PUT_OFF,   /* nothing is under way, since an earlier kernel has not started */
    CLAIM_WITHDRAWN, /* between two of its launches, and the rest were left out */
    CLAIM_BY_HOST    /* the work is done when its launcher is closed, and sets no flag */
} claim_way_t;

/* Starts out zeroed. */
typedef struct {
    claim_way_t way;
    launch_cover_t cover;
    onc_gpu_t *gpu;
    onc_stream_t stream;
    int slot;
    uint64_t deadline;
    bool has_unrecorded_end;
} onc_claim_t;

/*
 * Whether another kernel may keep ours out. Work must then not be queued behind the default stream:
 * it could not be told from work that has stalled, and once withdrawn it would hold that stream up.
 */
ONC_EXPORT bool onc_kernels_may_stall(const onc_gpu_t *gpu);

/*
 * Call it before launches that follow the default stream. False if kernels may stall, and the claim
 * should be ended again in favour of waiting for that stream on the host.
 */
ONC_EXPORT bool onc_claim_waive(onc_claim_t *claim, const onc_gpu_t *gpu);

/* For a launcher that has just been opened, on a stream that waits for nothing but our kernels. */
ONC_EXPORT void onc_claim_cover(onc_claim_t *claim, launcher_t *launcher);

/*
 * Call it while the work has not ended. Work is withdrawn once it has waited a little longer than
 * the host would need for it.
 */
ONC_EXPORT bool onc_claim_needs_relaunch(onc_claim_t *claim);

/* After launches that set no flag of the owner's: has `end` recorded behind them. */
ONC_EXPORT CUresult onc_claim_record_end(onc_claim_t *claim, onc_event_t *end, onc_gpu_t *gpu,
                                         onc_stream_t stream);

/* The same as onc_event_poll, for the end of the work. It ends the claim with that.
 */
ONC_EXPORT CUresult onc_claim_poll(onc_claim_t *claim, onc_event_t *end);

/* `has_run` is false after a failure, when kernels may still be queued. */
ONC_EXPORT void onc_claim_end(onc_claim_t *claim, bool has_run);

#endif
