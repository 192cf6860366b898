#include "messages/guard.h"

#include "runtime/cuda/job.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

guard_t guard = {.is_biased = true, .mutex = ONC_RECURSIVE_MUTEX(ONC_LOCK_MESSAGES)};

/* This takes milliseconds. If the system refuses, the lock stays an ordinary one. */
static void register_for_barriers(void *unused)
{
    (void)unused;
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0) {
        ONC_LOCKED(&guard.mutex);
        guard.is_biased = true;
    }
}

void guard_share(void)
{
    static atomic_bool is_shared;
    if (atomic_exchange(&is_shared, true)) {
        return;
    }
    guard.is_biased = false;
    onc_job_t *job = opal_using_threads() ? NULL : onc_job_start(register_for_barriers, NULL, NULL);
    if (job != NULL) {
        onc_job_allow(job, 0);
    }
}

bool guard_borrow(void (*function)(void *data), void *data)
{
    if (!onc_try_lock(&guard.mutex)) {
        return false;
    }
    bool was_biased = atomic_exchange(&guard.is_biased, false);
    bool is_free =
        (!was_biased || syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0) &&
        guard.depth == 0;
    if (is_free) {
        function(data);
    }
    guard.is_biased = was_biased;
    onc_unlock(&guard.mutex);
    return is_free;
}
