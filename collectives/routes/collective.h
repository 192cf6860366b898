/* One collective under way on this rank: what the engine and the routes both know about it. */
#ifndef ONC_ROUTES_COLLECTIVE_H
#define ONC_ROUTES_COLLECTIVE_H

#include "collectives/agree/channel.h"
#include "collectives/agree/launch_lock.h"
#include "collectives/call/buffers.h"
#include "collectives/call/default_stream.h"

enum {
    ROUTE_STATE_BYTES = 640
};

/* The two halves of a message such as "Allocating scratch failed on rank 2: cuMemAlloc ...". */
typedef struct {
    const char *doing, *problem;
} cause_t;

/* What starts out as zero each time the collective is started. */
typedef struct {
    bool has_ticket; /* in the channel's queue */
    uint64_t number; /* among the channel's calls, while failures are told to the other ranks */
    bool small;      /* see admission_t */
    onc_gpu_t *gpu;
    reduction_t reduction;
    default_stream_t default_stream;
    proposal_t own, all; /* `all` is merged from every rank's, or is zero without an agreement */
    cause_t cause;       /* of own.reason, or of a failure */
    lock_request_t lock;
    reason_t reason; /* why the call is staged */
    int error;       /* an MPI error code */

    bool trusts;         /* set by the engine: no agreement opens the call; see agree/assertion.h */
    bool leader_decides; /* set by the engine: `prepare` follows `propose` with no agreement */
    bool by_messages; /* set by the engine: the staged route passes device buffers on as they are */
    bool in_rank_order; /* set by the engine: the staged route reduces as our kernels do */
    bool in_background; /* set by the engine: no MPI call is under way on this thread */
    unsigned transitions;
    bool needs_lock;      /* set by `propose` */
    bool more_fragments;  /* set by the end of a fragment, to have `prepare` called again */
    bool waits_in_memory; /* set with STATUS_AGAIN if no message can end the wait */
} start_t;

typedef struct {
    call_t call;
    buffers_t buffers;
    channel_t *channel; /* NULL for MPI_Reduce_local */
    start_t start;
    void *kept; /* by the staged route, between the starts of a persistent request */
    max_align_t route_state[ROUTE_STATE_BYTES / sizeof(max_align_t)];
} collective_t;

/* Gives this rank's proposal a reason to stage. `doing` and `problem` may be NULL. */
status_t collective_decline(collective_t *coll, reason_t reason, const char *doing,
                            const char *problem);

/* Whether a call to CUDA succeeded. If not, this rank declines for that reason. */
bool collective_try(collective_t *coll, CUresult result, reason_t reason, const char *doing);

/* Records the cause, which the engine reports, and returns STATUS_FAILED. */
status_t collective_fail(collective_t *coll, const char *doing, const char *problem);

/* The status for the result of a CUDA call or poll. */
status_t collective_check(collective_t *coll, const char *doing, CUresult result);

status_t collective_await_default_stream(collective_t *coll);

/* Returns STATUS_AGAIN, for a wait on shared memory. */
static inline status_t collective_spin(collective_t *coll)
{
    coll->start.waits_in_memory = true;
    return STATUS_AGAIN;
}

/* Whether all ranks end the call, or begin its work on the host, with a further agreement. */
static inline bool collective_confirms(const collective_t *coll)
{
    return (coll->start.all.flags & PROPOSAL_CONFIRM) != 0;
}

/* Before a wire-up, ranks are taken to share GPUs if there are more of them than of those. */
bool collective_takes_turns(const collective_t *coll);

/* Drives an agreement, which it begins with `proposal` if `begin` is set. */
status_t collective_agree(collective_t *coll, bool begin, const proposal_t *proposal);

/* The same for this rank's proposal. All ranks decline together if any has a reason to. */
status_t collective_agree_to_continue(collective_t *coll, bool begin);

/* Drives the channel's wire-up; see agree/wireup.c. */
status_t collective_wire_up(collective_t *coll, bool begin);

/* Drives the channel's exchange. `begun` is false if it could not begin for lack of memory. */
status_t collective_exchange(collective_t *coll, bool begun);

/* Lets the channel's next collective begin. */
void collective_release_channel(collective_t *coll);

#endif
