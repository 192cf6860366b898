/* The kernels and NCCL calls that a leader queues for one window of a collective. */
#ifndef ONC_NCCL_PROGRAM_H
#define ONC_NCCL_PROGRAM_H

#include "collectives/core/work.h"
#include "collectives/nccl/communicators.h"

typedef struct {
    work_t work;
    ncclComm_t handle;
    const atomic_bool *cancelled;
    uint64_t flag;                   /* set at the end */
    bool any_scratch, any_unaligned; /* on any rank: all leaders must queue the same calls */
    uint64_t partials;               /* scratch, if nccl_needs_partials */
    /* The first failure; nothing is queued after it. */
    CUresult cuda_result;
    ncclResult_t nccl_result;
} program_t;

/* Whether results are gathered in scratch, in parts that nccl_partials_fit. */
bool nccl_needs_partials(const program_t *program);
bool nccl_partials_fit(const team_t *team);

/* Queues the program on the work's stream, here or, if NCCL may have to connect, by a job. */
job_t *nccl_enqueue(program_t *program, nccl_comm_t *comm);

/* The rest is for the programs themselves. */
void program_move(program_t *program);
void program_reduce(program_t *program);
void program_scan(program_t *program);

#define PROGRAM_CALL(program, call, ...)                                                           \
    (void)(program_is_sound(program) &&                                                            \
           program_check(program,                                                                  \
                         onc_nccl.call(__VA_ARGS__, (program)->handle,                             \
                                       (program)->work.gpu->streams[(program)->work.stream])))

bool program_is_sound(const program_t *program);
bool program_check(program_t *program, ncclResult_t result);
void program_group_start(program_t *program);
void program_group_end(program_t *program);
void program_open(program_t *program, launcher_t *launcher);
void program_close(program_t *program, launcher_t *launcher);

/* Queues the reduction of the inputs of `count` members from `first` into `target`. */
void program_combine(const program_t *program, launcher_t *launcher, window_t range, int first,
                     int count, uint64_t target);

/* Queues `into` = `lower` op `upper`. */
void program_fold(launcher_t *launcher, uint64_t bytes, uint64_t lower, uint64_t upper,
                  uint64_t into);

#endif
