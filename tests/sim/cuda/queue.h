/* All unfinished stream work of the process, in launch order. Callers hold the lock. */
#ifndef ONC_SIM_CUDA_QUEUE_H
#define ONC_SIM_CUDA_QUEUE_H

#include "tests/sim/cuda/core.h"

typedef struct {
    CUcontext context;
    CUstream handle; /* CU_STREAM_LEGACY for the default stream; NULL for none */
    bool blocking;
} stream_t;

/* Work, or the place in the order from which a caller waits. */
typedef struct work work_t;
struct work {
    stream_t stream;
    sim_task_t task;
    uint64_t after;        /* the ticket of other work that must finish first */
    bool serial;           /* follows all earlier serial work */
    bool whole_context;    /* follows all of its context's earlier work, or that before `after` */
    bool barrier;          /* all of its context's later work follows it */
    bool needs_processors; /* so it follows a kernel that holds them all */
    bool holds_processors;
    bool shares_channel; /* so it follows work that waits behind a stalled kernel of any stream */
    /* The rest is the queue's. */
    work_t *next;
    uint64_t ticket;
    int64_t due_ns;
    bool running, is_stalled, blocks_channel;
};

/* Default streams are those of `context`. Fails if the stream's context has. */
CUresult sim_stream(CUstream handle, CUcontext context, stream_t *stream);

/* Returns the work's ticket, which is never 0. */
uint64_t sim_enqueue(work_t work);

/* CUDA_ERROR_NOT_READY if such work, launched now, would have to wait. */
CUresult sim_query(work_t place);

/* Both release the lock while they wait, and return the context's sticky error. */
CUresult sim_wait(work_t place);
CUresult sim_wait_for_context(CUcontext context);

/* The same, and the context's other threads can neither launch nor allocate meanwhile. */
CUresult sim_wait_exclusively(CUcontext context);
void sim_wait_for_exclusive_waiters(CUcontext context);

/* Work that is launched later gets a greater ticket. */
uint64_t sim_last_ticket(void);

#endif
