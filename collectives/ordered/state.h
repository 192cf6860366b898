/* One rank's part of a stream communicator. */
#ifndef ONC_ORDERED_STATE_H
#define ONC_ORDERED_STATE_H

#include "collectives/routes/collective.h"
#include "collectives/routes/nccl/bootstrap.h"
#include "runtime/kernels/exchange.h"
#include "runtime/progress/worklist.h"
#include "streams/plugin.h"

/* A graph may be captured at any time, so a communicator on NCCL has its scratch from the start. */
enum {
    NCCL_SCRATCH_BYTES = 8 << 20
};

/* What runs the calls on all ranks: our kernels on the shared and peer routes, or NCCL. */
typedef enum {
    WAY_NONE,
    WAY_KERNELS,
    WAY_NCCL
} way_t;

typedef struct {
    exchange_kernels_t kernels;
    exchange_arguments_t blank; /* with what is the same in every launch */
    CUdeviceptr own;
    int export; /* or -1 */
    /*
     * The control block of all ranks. Each posts its inbox there, takes a step for every call that
     * blocks, and abandons the block after a failure.
     */
    control_t *control;
} inboxes_t;

typedef struct {
    work_link_t link;
    atomic_bool fatal; /* whether the error handler ended the job at the last call */
    bool warned;
    uint64_t waiting_since[EXCHANGE_RANKS]; /* when a kernel began to wait for that peer */
    uint64_t ahead_since[EXCHANGE_RANKS];   /* when that peer went on to a later blocking call */
    char name[MPI_MAX_OBJECT_NAME];
} watchdog_t;

/* An exchange_status_t as the host sees it. NCCL's calls count as waits for rank 0. */
typedef struct {
    _Atomic uint64_t waits[EXCHANGE_RANKS], mismatch, give_up;
} status_words_t;

struct stream_comm {
    collective_t coll; /* first, so that a step of the set-up can find the rest from it */
    channel_t channel; /* its own, since ordinary calls may be under way when it is freed */
    bool closing;
    ompi_communicator_t *comm;
    int rank, size;
    onc_gpu_t *gpu;
    CUstream stream;
    way_t way;
    /* Unless it is NULL, calls outside a capture block for this reason. */
    const char *why_blocking;
    atomic_bool failed;

    status_words_t *status;
    CUdeviceptr status_on_gpu;
    watchdog_t watchdog;

    inboxes_t inboxes;
    onc_mutex_t nccl_lock;
    nccl_comm_t *nccl;               /* NULL once it has been aborted */
    CUdeviceptr nccl_scratch;        /* for rehearsals, and then for the totals of bfloat16 */
    exchange_kernels_t nccl_kernels; /* zeroed if they could not be loaded */
    onc_job_t *nccl_abort;
    job_wait_t nccl_jobs;
    const char *nccl_job_name;
};

/* A call whose arguments have been checked. */
typedef struct {
    call_t call;
    buffers_t buffers;
    reduction_t reduction;
} ordered_call_t;

#endif
