/* Communicators, and groups of operations on their way to a stream. */
#ifndef ONC_SIM_NCCL_COMM_H
#define ONC_SIM_NCCL_COMM_H

#include "tests/sim/nccl/fabric.h"

#include <pthread.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const ncclResult_t failure = (call);                                                       \
        if (failure != ncclSuccess) {                                                              \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

#define REQUIRE_ARGUMENT(condition) TRY((condition) ? ncclSuccess : ncclInvalidArgument)
#define INJECTED(call) ((ncclResult_t)onc_sim_fault(call, ncclSystemError))

typedef struct {
    ncclComm_t comm;
    label_t label;
    int peer; /* of a send or a receive */
    bool receives;
    uint64_t input, output;
} operation_t;

/* One piece of stream work. A call outside a group is a group of one. */
typedef struct {
    CUstream stream;
    ncclResult_t injected;
    int polls;
    size_t count;
    operation_t operations[];
} group_t;

struct ncclComm {
    ncclComm_t next;
    fabric_t fabric;
    sim_lease_t lease;
    bool blocking, shares_on_split, is_child;
    atomic_bool aborted;
    _Atomic ncclResult_t error;
    /* Under comms_lock: */
    bool joining, finalizing;
    ncclComm_t relative;      /* its parent or child, with which it shares the fabric and lease */
    ncclComm_t *split_result; /* while it is being split */
    ncclResult_t join_error;
    group_t *unlaunched;
    int on_stream; /* operations launched and not finished */
};

extern pthread_mutex_t comms_lock;
extern pthread_cond_t operations_finished;

/* Aborts unless the communicator is alive. */
ncclResult_t comm_check(ncclComm_t comm);

/* Fails unless the last call on the communicator has finished well. */
ncclResult_t comm_ready(ncclComm_t comm);

/* NCCL is not thread-safe on one device: a second thread between these two aborts. They nest. */
void device_enter(int device);
void device_leave(int device);

/* Adds to the thread's open group, or else starts and ends one. */
ncclResult_t group_add(const char *name, operation_t operation, CUstream stream);

/* Under comms_lock. Polling launches a nonblocking group once its peers have called too. */
void group_poll(group_t *group);
void group_discard(group_t *group);

/* Makes this rank's side of the connections that the group needs. Then the peers' are awaited. */
ncclResult_t links_begin(const group_t *group);
bool links_are_made(const group_t *group);

/* The task that a group becomes. */
CUresult group_run(CUcontext context, void *group);

static inline bool is_collective(const operation_t *operation)
{
    return operation->label.call != CALL_SEND;
}

const char *call_name(call_t call);
size_t type_bytes(ncclDataType_t type);

#endif
