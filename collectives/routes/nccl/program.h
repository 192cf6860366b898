/* The kernels and NCCL calls that a leader queues for one fragment of a collective. */
#ifndef ONC_ROUTES_NCCL_PROGRAM_H
#define ONC_ROUTES_NCCL_PROGRAM_H

#include "collectives/routes/common/work.h"
#include "collectives/routes/nccl/communicators.h"

typedef struct {
    work_t work;
    nccl_comm_t *comm;
    ncclComm_t handle;               /* its parent or its child */
    uint64_t flag;                   /* set at the end */
    bool any_scratch, any_unaligned; /* on any rank: all leaders must queue the same calls */
    uint64_t longest;                /* of the merged proposal */
    uint64_t partials;               /* scratch, if nccl_needs_partials */
    /* The first failure; nothing is queued after it. */
    CUresult cuda_result;
    ncclResult_t nccl_result;
} program_t;

/* Whether results are gathered in scratch, in parts that nccl_partials_fit. */
bool nccl_needs_partials(const program_t *program);
bool nccl_partials_fit(const team_t *team);

/*
 * Notes in the communicator what the work's program may use. That is known before the agreement,
 * and so covers every way in which it may run. `longest` is the proposal's.
 */
void nccl_want_connections(const work_t *work, uint64_t longest, nccl_comm_t *comm);

/* Queues the program on the work's stream: here or, if NCCL may still have to connect, by a job. */
void nccl_enqueue(program_t *program);

/* The rest is for the programs themselves. */
void program_move(program_t *program);
void program_reduce(program_t *program);
void program_scan(program_t *program);
void move_wants(const work_t *work, uint64_t longest, connections_t *known);
void reduce_wants(const work_t *work, uint64_t longest, connections_t *known);
void scan_wants(const work_t *work, connections_t *known);

/* Makes an NCCL call on the program's communicator and stream, unless an earlier one has failed. */
#define PROGRAM_CALL(program, call, ...)                                                           \
    (program_is_ok(program)                                                                        \
         ? program_check(program,                                                                  \
                         onc_nccl.call(__VA_ARGS__, (program)->handle,                             \
                                       (program)->work.gpu->streams[(program)->work.stream]))      \
         : (void)0)

bool program_is_ok(const program_t *program);

/* Waits while NCCL has the call in progress, and keeps the result if it is the first failure. */
void program_check(program_t *program, ncclResult_t result);

/* A launcher on the program's stream, which launches nothing after a failure. */
void program_open(program_t *program, launcher_t *launcher);
void program_open_on(program_t *program, launcher_t *launcher, onc_stream_t stream);
void program_close(program_t *program, launcher_t *launcher);

/* The part of a call that is in each step of a pipeline, if a step has so many scratch buffers. */
uint64_t program_chunk_bytes(int buffers);

/* `turn` is 0 and 1 by turns. `before` may be NULL. */
typedef struct {
    void (*before)(program_t *program, launcher_t *launcher, span_t chunk, int turn);
    void (*between)(program_t *program, span_t chunk, int turn);
    void (*after)(program_t *program, launcher_t *launcher, span_t chunk, int turn);
} pipeline_t;

/*
 * For each chunk of the range: kernels for the group, NCCL's calls between the GPUs, and kernels
 * again. While NCCL has one chunk, the kernels of the last and the next run on another stream.
 */
void program_pipeline(program_t *program, const pipeline_t *steps, span_t range, uint64_t chunk);

/* Queues the reduction of the inputs of `count` members from `first` into totals at `target`. */
void program_combine(const program_t *program, launcher_t *launcher, span_t range, int first,
                     int count, uint64_t target);

/* Queues `into` = `lower` op `upper`, which all hold the totals of `bytes` of input. */
void program_fold(launcher_t *launcher, uint64_t bytes, uint64_t lower, uint64_t upper,
                  uint64_t into);

#endif
