/* opal/mca/threads/threads.h includes this header, which Open MPI does not install. */
#ifndef ONC_CONFIG_THREADS_THREADS_H
#define ONC_CONFIG_THREADS_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>

static inline void opal_thread_yield(void)
{
    sched_yield();
}

#endif
