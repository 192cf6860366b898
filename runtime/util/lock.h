/*
 * Every mutex of the project has a rank. A thread may take a mutex only while all that it holds
 * are higher up in the list below, or if it already holds that very mutex and it is recursive.
 * --enable-debug asserts this on each acquisition.
 */
#ifndef ONC_RUNTIME_UTIL_LOCK_H
#define ONC_RUNTIME_UTIL_LOCK_H

#include "runtime/util/export.h"
#include "runtime/util/invariant.h"

#include <pthread.h>
#include <stdbool.h>

typedef enum {
    /* collectives/ */
    ONC_LOCK_NBC_TAG,      /* recursive; held across lower modules, and so across opal_progress */
    ONC_LOCK_COMPLETION,   /* recursive; held across the completion callbacks of a request */
    ONC_LOCK_STRAYS,       /* the messages that nobody waits for */
    ONC_LOCK_CHANNEL,      /* a channel's queue of calls */
    ONC_LOCK_LAUNCH_QUEUE, /* the calls that wait for the launch lock */
    ONC_LOCK_STREAM_NCCL,  /* a stream communicator's use of NCCL */
    /* messages/ */
    ONC_LOCK_MESSAGES,     /* the lists that messages are in; never held across a call of the PML */
    ONC_LOCK_NEIGHBOURS,   /* the table of the node's ranks */
    ONC_LOCK_LENT_BUFFERS, /* the host memory that stands in for buffers of buffered sends */
    /* compat/ and component/ */
    ONC_LOCK_MODEX,              /* what other processes have published */
    ONC_LOCK_HOST_REGISTRATIONS, /* the host memory that Open MPI has had pinned */
    /* runtime/ */
    ONC_LOCK_OBSERVERS,    /* starting one */
    ONC_LOCK_LAYOUTS,      /* building layouts; held across Open MPI's attribute calls */
    ONC_LOCK_LAYOUT_LIST,  /* the list of all layouts; taken inside an attribute callback */
    ONC_LOCK_EXPORTS,      /* the table of exports */
    ONC_LOCK_UNMAPPING,    /* held while mappings are closed, so that others can wait for that */
    ONC_LOCK_MAPPINGS,     /* the mapping cache */
    ONC_LOCK_POOLS,        /* the pools and reservations imported from peers */
    ONC_LOCK_CLAIMS,       /* the withdrawn kernels of one GPU */
    ONC_LOCK_PINNED,       /* the pool of pinned memory */
    ONC_LOCK_HOST_SCRATCH, /* the room in this process's scratch on the host */
    ONC_LOCK_LAUNCH_FLAGS, /* making one GPU's flags for transfers */
    ONC_LOCK_GPU_REGISTRY, /* the list of GPUs */
    ONC_LOCK_GPU,          /* the parts of one GPU; held while a part is created */
    ONC_LOCK_ARENA,        /* the room in this process's segment */
    ONC_LOCK_SEGMENTS,     /* the list of attached segments */
    ONC_LOCK_CALL_SITES,   /* the cache of loaded code, for finding call sites */
    ONC_LOCK_RECORDER,     /* the report and trace files */
    ONC_LOCK_BACKGROUND,   /* starting the background thread, and listing its chores */
    ONC_LOCK_FAILURES,     /* the texts that describe failed CUDA calls */
    ONC_LOCK_COUNT
} onc_lock_rank_t;

typedef struct {
    pthread_mutex_t mutex;
    onc_lock_rank_t rank;
    bool recursive;
} onc_mutex_t;

/* Initializers. A mutex needs no destruction. */
/* clang-format off */
#define ONC_MUTEX(rank) {PTHREAD_MUTEX_INITIALIZER, rank, false}
#define ONC_RECURSIVE_MUTEX(rank) {PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, rank, true}
/* clang-format on */

/* These keep the thread's record of what it holds, and abort if the order is broken. */
ONC_EXPORT void onc_lock_order_enter(const onc_mutex_t *mutex);
ONC_EXPORT void onc_lock_order_leave(const onc_mutex_t *mutex);

static inline void onc_lock(onc_mutex_t *mutex)
{
    if (ONC_DEBUG) {
        onc_lock_order_enter(mutex);
    }
    pthread_mutex_lock(&mutex->mutex);
}

static inline bool onc_try_lock(onc_mutex_t *mutex)
{
    bool locked = pthread_mutex_trylock(&mutex->mutex) == 0;
    if (ONC_DEBUG && locked) {
        onc_lock_order_enter(mutex);
    }
    return locked;
}

static inline void onc_unlock(onc_mutex_t *mutex)
{
    if (ONC_DEBUG) {
        onc_lock_order_leave(mutex);
    }
    pthread_mutex_unlock(&mutex->mutex);
}

static inline void onc_unlock_block(onc_mutex_t *const *mutex)
{
    onc_unlock(*mutex);
}

/* Holds the mutex until the end of the block. */
#define ONC_LOCKED(mutex)                                                                          \
    __attribute__((cleanup(onc_unlock_block), unused)) onc_mutex_t *const locked =                 \
        (onc_lock(mutex), mutex)

#endif
