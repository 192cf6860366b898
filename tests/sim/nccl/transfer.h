/* Moving bytes through the mailboxes. A send ends only when its receiver has taken all of it. */
#ifndef ONC_SIM_NCCL_TRANSFER_H
#define ONC_SIM_NCCL_TRANSFER_H

#include "tests/sim/nccl/comm.h"

typedef enum {
    SEND,
    RECEIVE,
    RECEIVE_AND_REDUCE
} direction_t;

typedef struct {
    const operation_t *operation;
    direction_t direction;
    int peer;
    char *data;
    size_t bytes;
    /* Progress. */
    size_t moved;
    bool started, finished;
} transfer_t;

/* Runs all at once; those through one mailbox go in order. False if the work was abandoned. */
bool transfer_all(transfer_t *transfers, size_t count);

/* Sleeps a little, unless the work is to be abandoned: then it returns false. */
bool keep_waiting(ncclComm_t comm, unsigned doorbell);

#endif
