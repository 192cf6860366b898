/* The parts of a stream communicator, by the file that has them. */
#ifndef ONC_ORDERED_PARTS_H
#define ONC_ORDERED_PARTS_H

#include "collectives/call/topology.h"
#include "collectives/ordered/state.h"

/* setup.c */
int stream_comm_open(MPI_Comm comm, void *cuda_stream, stream_comm_t **opened);
void stream_comm_close(stream_comm_t *self);

/* await.c */

/*
 * Whether the step is done. If the ranks decline, the lowest one with a cause prints it. If the
 * step fails on any rank, the channel has failed, and no later step runs.
 */
bool await_step(stream_comm_t *self, status_t (*step)(collective_t *coll, bool begin));

/* Agrees on whether a CUDA call, and whatever else may have declined, succeeded on all ranks. */
bool await_success(stream_comm_t *self, const char *doing, CUresult result);

/* arguments.c */

/* Returns an MPI error code, and has printed the cause. */
int arguments_read(const stream_comm_t *self, const enqueue_call_t *given, ordered_call_t *ordered);

/* Prints why a call cannot be queued, and returns the error. */
int refuse(const call_t *call, int error, const char *why);

/* transfers.c */

typedef struct {
    int peer;
    uint64_t address, bytes;
} transfer_t;

/* How many there may be, each way. */
int transfer_count(const ordered_call_t *call, towards_t towards);

/*
 * Several between two ranks pair up in the order of their indices. One that needs no message has
 * no bytes.
 */
transfer_t transfer_at(const ordered_call_t *call, towards_t towards, int index);

/* inboxes.c */

/* Collective, and all ranks get the same answer. */
bool inboxes_open(stream_comm_t *self, control_t *control, bool across_gpus);

/* When this rank's kernels have ended. Its own inbox is kept unless the others' have too. */
void inboxes_close(stream_comm_t *self, bool all_have_ended);

/* by_kernels.c */
CUresult by_kernels_enqueue(const stream_comm_t *self, const ordered_call_t *call);

/* by_nccl.c */

/* Collective, and all ranks get the same answer. Each has a GPU to itself. */
bool by_nccl_open(stream_comm_t *self);

/* Refuses a call that NCCL cannot do. Returns an MPI error code. */
int by_nccl_check(const stream_comm_t *self, const ordered_call_t *call);

/* These return NULL, or what has gone wrong. */
const char *by_nccl_enqueue(stream_comm_t *self, const ordered_call_t *call);
const char *by_nccl_problem(stream_comm_t *self);

/* Has a job end its kernels, and never waits. It does nothing while a call is inside NCCL. */
void by_nccl_abort(stream_comm_t *self);

/* Once the watchdog has stopped. */
void by_nccl_close(stream_comm_t *self);

/* by_nccl_bfloat16.c. Returns NULL, or what has gone wrong. */
const char *by_nccl_reduce_bfloat16(const stream_comm_t *self, const ordered_call_t *call);

/* watchdog.c */

/* False if the thread cannot start. After that, adding a communicator cannot fail. */
bool watchdog_start(void);
void watchdog_add(stream_comm_t *self);

/* Once this returns, the chore no longer looks at the communicator. */
void watchdog_remove(stream_comm_t *self);

/* Says so once, and ends the process if errors are fatal. Otherwise later calls return an error. */
void watchdog_fail(stream_comm_t *self, const char *cause);

#endif
