/* One call that reads or writes a window, and its record for as long as it is under way. */
#ifndef ONC_ONESIDED_ACCESS_H
#define ONC_ONESIDED_ACCESS_H

#include "onesided/regions.h"
#include "runtime/ipc/mappings.h"
#include "runtime/observe/observation.h"

#include "ompi/op/op.h"
#include "ompi/request/request.h"

#include <sys/queue.h>

typedef enum {
    KIND_PUT,
    KIND_GET,
    KIND_ACCUMULATE, /* this and those below are atomic */
    KIND_GET_ACCUMULATE,
    KIND_FETCH_AND_OP,
    KIND_COMPARE_AND_SWAP,
    KIND_COUNT
} kind_t;

/* Why data went through the host. */
typedef enum {
    REASON_NONE,
    /* Strict mode allows these three, which a program cannot or need not avoid. */
    REASON_SMALL,
    REASON_HOST_SIDE,
    REASON_GPU_BUSY,
    REASON_NO_KERNEL,
    REASON_OTHER_NODE,
    REASON_UNMAPPED,
    REASON_COUNT
} reason_t;

/* A Put has the op MPI_REPLACE, and a Get MPI_NO_OP. A block that is not used has a count of 0. */
typedef struct {
    kind_t kind;
    ompi_op_t *op;
    block_t origin, result;
    const void *compare;
    int rank;
    block_t target; /* its base is the displacement */
} call_t;

enum {
    MOST_AWAITED = 3
};

typedef struct access {
    TAILQ_ENTRY(access) link;
    call_t call;
    size_t bytes;
    ompi_request_t *request; /* the application's, or NULL */
    /* For mapped memory. */
    block_t mapped; /* the target, at its address in this process */
    onc_gpu_t *gpu;
    mapping_t *mapping;
    regions_t *regions;
    /* For data on its way through the host. */
    char *sent, *fetched;
    ompi_datatype_t *own_type;
    ompi_request_t *awaited[MOST_AWAITED];
    reason_t reason;
    observation_t observation;
} access_t;

TAILQ_HEAD(access_list, access);

static inline bool call_is_atomic(const call_t *call)
{
    return call->kind >= KIND_ACCUMULATE;
}

static inline bool call_writes(const call_t *call)
{
    return call->op != MPI_NO_OP;
}

static inline bool call_fetches(const call_t *call)
{
    return call->kind != KIND_PUT && call->kind != KIND_ACCUMULATE;
}

static inline size_t call_bytes(const call_t *call)
{
    return block_bytes(call_writes(call) ? call->origin : call->target);
}

/* Makes `*request` too, unless that is NULL. NULL if out of memory. */
access_t *access_new(const call_t *call, struct ompi_win_t *win, ompi_request_t **request);

/* Whether all that it awaits has completed. */
bool access_is_answered(const access_t *access);

/* Frees it, and completes its request. */
void access_end(access_t *access, int error);

/* For a call that returns the error itself, and so gives no request. */
int access_refuse(access_t *access, int error);

/* Says what has failed, once. */
int error_for(CUresult result);

#endif
