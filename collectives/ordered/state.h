/* One rank's part of a stream communicator. */
#ifndef ONC_ORDERED_STATE_H
#define ONC_ORDERED_STATE_H

#include "collectives/agree/team.h"
#include "collectives/call/buffers.h"
#include "collectives/routes/nccl/communicators.h"
#include "runtime/ipc/mappings.h"
#include "runtime/kernels/exchange.h"
#include "streams/plugin.h"

/* All ranks have the same. */
typedef enum {
    WAY_NONE,
    WAY_KERNELS,
    WAY_NCCL
} way_t;

/* What a rank shows to the others of its node, in its segment. */
typedef struct {
    atomic_bool failed;
    _Atomic uint64_t blocking_calls;
    atomic_int departures;
} board_t;

/* The other ranks, as the exchange kernels and the watchdog reach them. */
typedef struct {
    exchange_kernels_t kernels;
    exchange_arguments_t blank; /* with all but the messages filled in */
    CUdeviceptr own;
    int export, board_unit; /* or -1 */
    mapping_t *mappings[EXCHANGE_RANKS];
    int mapping_count;
    const peer_t *processes[EXCHANGE_RANKS];
    board_t *boards[EXCHANGE_RANKS];
} inboxes_t;

typedef struct {
    pthread_t thread;
    bool running;
    sem_t stop;
    _Atomic uint64_t
        test_deadline; /* while it is not 0, a failure only ends the test of the pairs */
    atomic_bool fatal; /* the error handler was, at the last call */
    char name[MPI_MAX_OBJECT_NAME];
} watchdog_t;

/* An exchange_status_t as the host sees it. NCCL's calls count as waits for rank 0. */
typedef struct {
    _Atomic uint64_t waits[EXCHANGE_RANKS], mismatch, give_up;
} status_words_t;

struct stream_comm {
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
    nccl_comm_t *nccl; /* NULL once it has been aborted */
};

/* A call whose arguments have been checked. */
typedef struct {
    call_t call;
    buffers_t buffers;
    reduction_t reduction;
} ordered_call_t;

#endif
