/* The driver's one lock, the checks that start every call, devices, contexts and handles. */
#ifndef ONC_SIM_CUDA_CORE_H
#define ONC_SIM_CUDA_CORE_H

#include "tests/sim/cuda/dispatch.h"

#include <pthread.h>

struct CUctx_st {
    CUcontext next;
    int device;
    uint32_t serial; /* changes when the handle comes back to life */
    bool primary, active;
    CUcontext shares; /* the primary context, if this is a green one */
    unsigned flags;
    int retains;
    CUresult sticky;
    int exclusive_waiters; /* while there are any, no other thread gets to launch or allocate */
};

typedef enum {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT
} needs_t;

extern pthread_mutex_t sim_lock;
extern _Thread_local bool sim_inside_task;

void sim_unlock_scope(const CUresult *unused);

/* Takes the lock, whatever it returns. */
CUresult sim_lock_for(needs_t needs);
CUresult sim_enter(const char *call, needs_t needs, CUresult usual_error);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const CUresult failure = (call);                                                           \
        if (failure != CUDA_SUCCESS) {                                                             \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : (error))
#define REQUIRE_VALUE(condition) REQUIRE(condition, CUDA_ERROR_INVALID_VALUE)

/* Each holds the lock until the end of the scope. ENTER also counts the call and may fail it. */
#define HOLD(entry)                                                                                \
    __attribute__((cleanup(sim_unlock_scope))) const CUresult entered = (entry);                   \
    TRY(entered)
#define LOCK(needs) HOLD(sim_lock_for(needs))
#define ENTER(needs) HOLD(sim_enter(__func__, needs, CUDA_ERROR_UNKNOWN))
#define ENTER_ALLOCATING(needs) HOLD(sim_enter(__func__, needs, CUDA_ERROR_OUT_OF_MEMORY))

long sim_setting(const char *variable, long fallback, long most);
int sim_world_rank(void); /* -1 outside mpirun */
uint64_t sim_counter(sim_counter_t counter);

CUresult sim_start(void);
CUresult sim_driver_state(void);
CUresult sim_check_device(CUdevice device);
int sim_physical_device(CUdevice device);
bool sim_reaches(int physical, int owner); /* whether the first card can map memory of the second */
CUuuid sim_device_uuid(CUdevice device);
size_t sim_device_bytes(void);

CUcontext sim_current(void);       /* for a green context, the one that it shares */
CUcontext sim_current_green(void); /* or NULL */
CUresult sim_context_state(CUcontext context);

typedef enum {
    OBJECT_NONE,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_MODULE,
    OBJECT_GRAPH,
    OBJECT_GRAPH_EXEC
} object_kind_t;

typedef struct {
    object_kind_t kind;
    uint32_t generation;
    CUcontext context, green;
    unsigned flags;
    uint64_t ticket;             /* of an event's last record */
    bool whole_context;          /* that record was of all work up to the ticket */
    uint64_t loaded[4];          /* a bit for each kernel of a module */
    struct launch *launch;       /* a graph's one node; freed with it */
    struct recording *recording; /* or what was captured */
} object_t;

/* A handle's low bits are free for its user. */
enum {
    HANDLE_SPARE_BITS = 16
};

void *sim_object_create(object_kind_t kind, unsigned flags);

/* Aborts unless the object is alive. The result is good until the lock is next released. */
object_t *sim_object(const void *handle, object_kind_t kind);
void sim_object_destroy(object_t *object);
void sim_objects_destroy(CUcontext context);

#endif
