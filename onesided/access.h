/* One call that reads or writes a window, and its record for as long as it is under way. */
#ifndef ONC_ONESIDED_ACCESS_H
#define ONC_ONESIDED_ACCESS_H

#include "onesided/regions.h"
#include "runtime/ipc/mappings.h"
#include "runtime/memory/scratch.h"
#include "runtime/observe/observation.h"
#include "runtime/transfer/transfer.h"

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
} rma_kind_t;

/* Why data went through the host. */
typedef enum {
    REASON_NONE,
    REASON_SMALL,
    REASON_HOST_SIDE,
    REASON_GPU_BUSY,
    REASON_NO_KERNEL,
    REASON_OTHER_NODE,
    REASON_UNMAPPED,
    REASON_COUNT
} rma_reason_t;

/* A Put has the op MPI_REPLACE, and a Get MPI_NO_OP. A block that is not used has a count of 0. */
typedef struct {
    rma_kind_t kind;
    ompi_op_t *op;
    block_t origin, result;
    const void *compare;
    int rank;
    block_t target; /* its base is the displacement */
} rma_call_t;

/* A reply that several accesses are delivered from, by the thread that has entered their window. */
typedef struct {
    size_t owners;
    scratch_chunk_t *chunk; /* if the data is in scratch instead */
    char data[];
} shared_buffer_t;

/* NULL if out of memory. */
shared_buffer_t *shared_buffer_new(size_t bytes);
shared_buffer_t *shared_buffer_share(shared_buffer_t *buffer);

/* It may be NULL. */
void shared_buffer_release(shared_buffer_t *buffer);

typedef struct access {
    TAILQ_ENTRY(access) link;
    rma_call_t call;
    size_t bytes;
    ompi_request_t *request; /* the application's, or NULL */
    block_t mapped;          /* the target, at its address in the process that reads or writes it */
    onc_gpu_t *gpu;
    /* For mapped memory. */
    mapping_t *mapping;
    reach_t *reach;
    reduction_t reduction;
    bool holds_lock, is_under_way;
    /* For data on its way through the host. */
    char *sent, *fetched;
    pinned_t *pinned; /* in their place, for a large Put or Get */
    ompi_datatype_t *own_type;
    ompi_request_t *awaited; /* of Open MPI's window */
    /* In a batch. `gpu` has the origin's buffer if that is to be downloaded. */
    onc_gpu_t *scratch_gpu; /* that has its own buffer, if it could go by scratch */
    bool is_downloading;
    int error; /* of reading that buffer */
    shared_buffer_t *reply;
    rma_reason_t reason;
    observation_t observation;
    onc_transfer_t transfer; /* last, since only those who use it initialise it */
} access_t;

TAILQ_HEAD(access_list, access);

static inline bool call_is_atomic(const rma_call_t *call)
{
    return call->kind >= KIND_ACCUMULATE;
}

static inline bool call_writes(const rma_call_t *call)
{
    return call->op != MPI_NO_OP;
}

static inline bool call_fetches(const rma_call_t *call)
{
    return call->kind != KIND_PUT && call->kind != KIND_ACCUMULATE;
}

/* The origin's buffer, or that for the result if the call only reads. */
static inline block_t call_own_block(const rma_call_t *call)
{
    return call_writes(call) ? call->origin : call->result;
}

static inline size_t call_bytes(const rma_call_t *call)
{
    return block_bytes(call_writes(call) ? call->origin : call->target);
}

/* Of an access to mapped memory. Only our own may span allocations. */
static inline onc_end_t access_target_end(const access_t *access)
{
    return access->mapping != NULL ? end_of_block(access->mapped, ONC_DEVICE)
                                   : end_of_buffer(access->mapped);
}

/* Makes `*request` too, unless that is NULL. NULL if out of memory. */
access_t *access_new(const rma_call_t *call, struct ompi_win_t *win, ompi_request_t **request);

void access_free_buffers(access_t *access);

/* Frees it, and completes its request. */
void access_end(access_t *access, int error);

/* observing.c */
void observe_register(const void *component);
void observe_stop(void);

void observe_begin(access_t *access, const struct ompi_win_t *win);
void observe_end(const access_t *access, int error);

/* Notes why the access goes through the host. False if strict mode forbids that. */
bool observe_staging(access_t *access, rma_reason_t reason);

#endif
