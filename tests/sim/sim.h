/* What a test can ask of the simulated driver and NCCL. Header only: nothing to link. */
#ifndef ONC_SIM_H
#define ONC_SIM_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/* All count this process alone. */
typedef enum {
    SIM_CONTEXTS_CREATED, /* a primary context counts each time it becomes active */
    SIM_LIVE_CONTEXTS,
    SIM_LIVE_STREAMS,
    SIM_LIVE_EVENTS,
    SIM_LIVE_MODULES,
    SIM_LIVE_GRAPHS, /* executable ones */
    SIM_LIVE_GRAPH_ORIGINALS,
    SIM_LIVE_MAPPINGS, /* of other processes' memory */
    SIM_MAPPED_BYTES,
    SIM_DEVICE_BYTES,           /* allocated here and not freed, NCCL's included */
    SIM_PINNED_BYTES,           /* allocated or registered */
    SIM_LIVE_NCCL_COMMS,        /* a parent and its child count as one, until both are gone */
    SIM_NCCL_BLOCKING_LINKS,    /* connections that a blocking communicator made */
    SIM_NCCL_NONBLOCKING_CALLS, /* or groups; NCCL starts a thread for each */
    SIM_NCCL_MESSAGES,          /* one for each collective and each ncclSend */
    SIM_NCCL_BYTES,             /* in those calls' own share: count times the type's size */
    SIM_CONTEXT_WAITERS,        /* threads in a call that waits for all of a context's work */
    SIM_COUNTER_COUNT
} sim_counter_t;

enum {
    SIM_ALWAYS = -1,       /* for `times` */
    SIM_USUAL_ERROR = 0,   /* for `error`: README.md has the list */
    SIM_POISON_BYTE = 0xdb /* what fresh memory holds */
};

/* Calls are named without a version suffix: "cuMemAlloc", "ncclAllReduce". Four more names stand
 * for work behind a call: "kernel", "ncclOperation", "ncclConnect" and "ncclLink". */
typedef struct {
    /* From now, the nth call (1 is the next) and those after it fail, `times` in all. */
    void (*fail)(const char *call, int nth, int times, int error);
    void (*clear_faults)(void);
    uint64_t (*calls)(const char *call); /* failed ones too */
    uint64_t (*counter)(sim_counter_t counter);
} sim_control_t;

/* NULL on a real driver, and where there is none. Does not start CUDA. */
static inline const sim_control_t *sim_control(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver ? (const sim_control_t *)dlsym(driver, "onc_sim_control") : NULL;
}

#endif
