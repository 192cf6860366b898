/*
 * The recursive lock of all lists of messages. Nobody calls the PML, or completes a request, while
 * holding it.
 *
 * A halo takes it hundreds of times, and locked instructions would be a third of its time. So
 * without MPI_THREAD_MULTIPLE it is biased: the program's thread only notes that it is inside. The
 * background thread ends the bias for a while, with a barrier on all of the process's threads.
 */
#ifndef ONC_MESSAGES_GUARD_H
#define ONC_MESSAGES_GUARD_H

#include "compat/version.h"
#include "runtime/util/lock.h"

#include "opal/class/opal_object.h"

#include <stdatomic.h>

typedef struct {
    atomic_bool is_biased;
    atomic_int depth; /* of the program's thread, where it has not taken the mutex */
    onc_mutex_t mutex;
} guard_t;

extern guard_t guard;

/* Pass the result to guard_leave. */
static inline bool guard_enter(void)
{
    if (atomic_load_explicit(&guard.is_biased, memory_order_relaxed) && !opal_using_threads()) {
        int depth = atomic_load_explicit(&guard.depth, memory_order_relaxed);
        atomic_store_explicit(&guard.depth, depth + 1, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (atomic_load_explicit(&guard.is_biased, memory_order_acquire)) {
            return false;
        }
        atomic_store_explicit(&guard.depth, depth, memory_order_release);
    }
    onc_lock(&guard.mutex);
    return true;
}

static inline void guard_leave(const bool *has_mutex)
{
    if (*has_mutex) {
        onc_unlock(&guard.mutex);
    } else {
        int depth = atomic_load_explicit(&guard.depth, memory_order_relaxed);
        atomic_store_explicit(&guard.depth, depth - 1, memory_order_release);
    }
}

/* Holds it until the end of the block. */
#define GUARDED __attribute__((cleanup(guard_leave), unused)) const bool has_mutex = guard_enter()

static inline void guard_leave_if(const bool *has_mutex)
{
    if (*has_mutex) {
        onc_unlock(&guard.mutex);
    }
}

/* The same for what the background thread never touches. */
#define GUARDED_AGAINST_THREADS                                                                    \
    __attribute__((cleanup(guard_leave_if), unused)) const bool has_mutex =                        \
        opal_using_threads() && guard_enter()

/* Returns the new value. For a count that the background thread cannot change meanwhile. */
static inline int count_add(atomic_int *count, int change)
{
    if (opal_using_threads()) {
        return atomic_fetch_add(count, change) + change;
    }
    int sum = atomic_load_explicit(count, memory_order_relaxed) + change;
    atomic_store_explicit(count, sum, memory_order_relaxed);
    return sum;
}

/* Before the background thread first needs it. */
void guard_share(void);

/* On the background thread: calls the function with the lock held, unless another has it now. */
bool guard_borrow(void (*function)(void *data), void *data);

#endif
