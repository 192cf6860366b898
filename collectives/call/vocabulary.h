/* Names for what a call is and how it ran. */
#ifndef ONC_CALL_VOCABULARY_H
#define ONC_CALL_VOCABULARY_H

#include <stdbool.h>

#include "runtime/observe/observation.h"

typedef enum {
    KIND_ALLREDUCE,
    KIND_REDUCE,
    KIND_REDUCE_SCATTER,
    KIND_REDUCE_SCATTER_BLOCK,
    KIND_SCAN,
    KIND_EXSCAN,
    KIND_BCAST,
    KIND_ALLGATHER,
    KIND_ALLGATHERV,
    KIND_GATHER,
    KIND_GATHERV,
    KIND_SCATTER,
    KIND_SCATTERV,
    KIND_ALLTOALL,
    KIND_ALLTOALLV,
    KIND_ALLTOALLW,
    KIND_NEIGHBOR_ALLGATHER,
    KIND_NEIGHBOR_ALLGATHERV,
    KIND_NEIGHBOR_ALLTOALL,
    KIND_NEIGHBOR_ALLTOALLV,
    KIND_NEIGHBOR_ALLTOALLW,
    KIND_BARRIER,
    KIND_REDUCE_LOCAL,
    KIND_COUNT
} kind_t;

typedef enum {
    FORM_BLOCKING,
    FORM_NONBLOCKING,
    FORM_PERSISTENT,
    FORM_COUNT
} form_t;

typedef enum {
    ROUTE_PASS,
    ROUTE_SHARED,
    ROUTE_NCCL,
    ROUTE_STAGED,
    ROUTE_MESSAGES,
    ROUTE_PEER,
    ROUTE_COUNT
} route_t;

/* Why device buffers were left to the modules below, staged or as messages. */
typedef enum {
    REASON_NONE,
    REASON_SMALL,
    REASON_NOT_AGREED,
    REASON_SINGLE_INT,
    REASON_HOST_MEMORY,
    REASON_TWO_DEVICES,
    REASON_COMMUNICATOR,
    REASON_TYPE,
    REASON_USER_OP,
    REASON_FORCED,
    REASON_GPU_BUSY,
    REASON_CROWDED,
    REASON_NO_SHARED_MEMORY,
    REASON_NO_KERNELS,
    REASON_NO_SCRATCH,
    REASON_NO_IPC,
    REASON_OWN_CONTEXT,
    REASON_NO_NCCL,
    REASON_NCCL_FAILED,
    REASON_NCCL_REFUSED,
    REASON_BROKEN,
    REASON_SETTINGS_DIFFER,
    REASON_NO_PLUGIN,
    REASON_OVERLAP,
    REASON_UNEQUAL_ENDS,
    REASON_OTHER_THREAD,
    REASON_OWN_NCCL,
    REASON_NO_HOOKS,
    REASON_NEW_BUFFER,
    REASON_COUNT
} reason_t;

/* What a reason is about. Of the ranks' different reasons, that of the widest scope is told. */
typedef enum {
    SCOPE_NONE,
    SCOPE_SPEED,   /* the GPU could do the call, but it was not worth finding out or doing */
    SCOPE_BUFFERS, /* where the buffers are */
    SCOPE_CALL,    /* the other arguments, or a parameter */
    SCOPE_TEAM     /* the GPUs that the ranks are known to use, so it may not hold after a move */
} reason_scope_t;

extern const char *const route_names[ROUTE_COUNT];
extern const onc_reason_t reasons[REASON_COUNT]; /* the severity of each is its scope */

/* A strict order of all reasons, widest scope first, so that all ranks pick the same one. */
bool reason_outranks(reason_t reason, reason_t other);

#endif
