/*
 * One collective under way. Its plan is a chain of steps, each of which names the next, so that
 * the blocking, nonblocking and persistent forms differ only in who calls operation_advance.
 */
#ifndef ONC_PLAN_OPERATION_H
#define ONC_PLAN_OPERATION_H

#include "collectives/core/choice.h"
#include "collectives/core/turn.h"
#include "collectives/nccl/program.h"
#include "collectives/observe/observe.h"
#include "collectives/plan/buffers.h"
#include "collectives/plan/channel.h"
#include "collectives/staged/stage.h"

typedef struct operation operation_t;

/* Returns true if the plan can go on at once, and false if it must wait. */
typedef bool (*step_fn)(operation_t *op);

enum {
    STAGES_IN_FLIGHT = 3
};

/* Who waits for the work that was on the legacy default stream at the start. */
typedef enum {
    DEFAULT_STREAM_ON_HOST,
    DEFAULT_STREAM_ON_GPU,  /* the leader's stream does */
    DEFAULT_STREAM_UNMARKED /* nobody yet, while the call has not returned */
} default_stream_t;

/* What starts out as zero on each run. */
typedef struct {
    step_fn step, after_wait;
    bool has_ticket;
    uint64_t ticket, number;
    marker_t markers[2];
    default_stream_t default_stream;
    route_t route;
    reason_t reason;
    int error;

    onc_gpu_t *gpu;
    ballot_t all;
    bool voted, regrouped;
    const char *failed_call, *problem; /* behind this rank's objection */
    post_t post;
    int exports[2], export_count;
    claim_t claim;
    bool needs_turn;

    program_t program; /* its work serves the shared route too */
    bool launched, swept;
    nccl_comm_t *nccl;
    job_t *job, *start_job;
    atomic_bool cancelled;
    uint64_t job_deadline; /* for the next vote while NCCL starts, or for a cancelled job to end */

    uint64_t head_start_end;
    bool awaits_board; /* or the booth, and so no message */
    bool watched;
    uint64_t waiting_since, next_check;

    size_t chunk, chunks, chunks_done; /* of a staged call */
    reason_t retires_channel;          /* REASON_COUNT if it does not */
    bool pledged; /* to join the modules below, so it may no longer give up by itself */
    ompi_request_t *lower_request;

    bool observed;
    observation_t observation;
} run_state_t;

struct operation {
    call_t call;
    buffers_t buffers;
    channel_t *channel;
    reduction_t reduction;
    run_state_t run;
    stage_t stages[STAGES_IN_FLIGHT];
    ompi_request_t *lower_persistent;
    /* The engine's. */
    operation_t *next;
    void (*complete)(operation_t *op);
};

void operation_open(operation_t *op, const call_t *call, const buffers_t *buffers,
                    channel_t *channel);

/* On the application's thread. A persistent operation may begin again once it has ended. */
void operation_begin(operation_t *op);

/* True once it has ended, with an MPI error code in run.error. */
bool operation_advance(operation_t *op);

/* The same, for the first time, inside the call that starts a request. */
bool operation_advance_in_start(operation_t *op);

void operation_close(operation_t *op);

#endif
