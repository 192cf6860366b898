#include "runtime/progress/thread.h"

#include "runtime/cuda/driver.h"

#include <signal.h>
#include <stdlib.h>

typedef struct {
    void *(*function)(void *);
    void *argument;
} thread_start_t;

static void *run(void *allocated)
{
    thread_start_t entry = *(thread_start_t *)allocated;
    free(allocated);
    pthread_setname_np(pthread_self(), "ompi-nccl");
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    ONC_CUDA(cuThreadExchangeStreamCaptureMode, &mode);
    return entry.function(entry.argument);
}

bool onc_thread_start(pthread_t *thread, void *(*function)(void *), void *argument)
{
    thread_start_t *entry = malloc(sizeof *entry);
    if (entry == NULL) {
        return false;
    }
    *entry = (thread_start_t){function, argument};
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, run, entry) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) {
        free(entry);
    }
    return started;
}
