#include "runtime/progress/job.h"

#include "runtime/progress/thread.h"
#include "runtime/util/clock.h"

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
    ONC_CUDA(cuCtxSetCurrent, job->context);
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
    if (!onc_thread_start(&job->thread, run_job, job)) {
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
