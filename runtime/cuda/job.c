#include "runtime/cuda/job.h"

#include "runtime/cuda/gate.h"
#include "runtime/util/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RUNNING,
    FINISHED,
    ABANDONED
};

struct onc_job {
    void (*run)(void *data);
    void *data;
    CUcontext context;
    pthread_t thread;
    atomic_int state;
};

static void *run_job(void *argument)
{
    onc_job_t *job = argument;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    pthread_setname_np(pthread_self(), ONC_THREAD_NAME);
    onc_cuda.cuThreadExchangeStreamCaptureMode(&mode);
    onc_cuda.cuCtxSetCurrent(job->context);
    job->run(job->data);
    if (atomic_exchange(&job->state, FINISHED) == ABANDONED) {
        free(job);
    }
    return NULL;
}

onc_job_t *onc_job_start(void (*run)(void *data), void *data, CUcontext context)
{
    onc_job_t *job = malloc(sizeof *job);
    if (job == NULL) {
        return NULL;
    }
    *job = (onc_job_t){.run = run, .data = data, .context = context};
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&job->thread, NULL, run_job, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        free(job);
        return NULL;
    }
    return job;
}

bool onc_job_is_finished(const onc_job_t *job)
{
    return job->state == FINISHED;
}

void onc_job_finish(onc_job_t *job)
{
    pthread_join(job->thread, NULL);
    free(job);
}

void onc_job_allow(onc_job_t *job, uint64_t time)
{
    for (uint64_t end = clock_now() + time; !onc_job_is_finished(job) && clock_now() < end;) {
        usleep(MILLISECOND / MICROSECOND);
    }
    pthread_t thread = job->thread;
    if (atomic_exchange(&job->state, ABANDONED) == FINISHED) {
        onc_job_finish(job);
    } else {
        pthread_detach(thread);
    }
}
