#include "runtime/util/lock.h"

static _Thread_local struct {
    const onc_mutex_t *mutex;
    int depth;
} held[ONC_LOCK_COUNT];

void onc_lock_order_enter(const onc_mutex_t *mutex)
{
    bool again = mutex->recursive && held[mutex->rank].mutex == mutex;
    for (onc_lock_rank_t rank = mutex->rank; !again && rank < ONC_LOCK_COUNT; rank++) {
        if (held[rank].mutex != NULL) {
            (void)fprintf(
                stderr,
                "ompi-nccl: lock order broken: a thread takes a mutex of rank %d while it "
                "holds one of rank %d; see runtime/util/lock.h\n",
                mutex->rank, rank);
            abort();
        }
    }
    held[mutex->rank].mutex = mutex;
    held[mutex->rank].depth++;
}

void onc_lock_order_leave(const onc_mutex_t *mutex)
{
    INVARIANT(held[mutex->rank].mutex == mutex);
    if (--held[mutex->rank].depth == 0) {
        held[mutex->rank].mutex = NULL;
    }
}
