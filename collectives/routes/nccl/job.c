#include "collectives/routes/nccl/job.h"

#include "runtime/cuda/thread.h"
#include "runtime/util/clock.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RUNNING,
    FINISHED,
    ABANDONED
};

struct job {
    void (*run)(void *data);
    void *data;
    CUcontext context;
    pthread_t thread;
    atomic_int state;
};

static void *run_job(void *argument)
{
    job_t *job = argument;
    onc_cuda.cuCtxSetCurrent(job->context);
    job->run(job->data);
    if (atomic_exchange(&job->state, FINISHED) == ABANDONED) {
        free(job);
    }
    return NULL;
}

job_t *job_start(void (*run)(void *data), void *data, CUcontext context)
{
    job_t *job = malloc(sizeof *job);
    if (job == NULL) {
        return NULL;
    }
    *job = (job_t){.run = run, .data = data, .context = context};
    if (!onc_thread_start(&job->thread, run_job, job)) {
        free(job);
        return NULL;
    }
    return job;
}

bool job_is_finished(const job_t *job)
{
    return job->state == FINISHED;
}

void job_finish(job_t *job)
{
    pthread_join(job->thread, NULL);
    free(job);
}

void job_allow(job_t *job, uint64_t time)
{
    for (uint64_t end = clock_now() + time; !job_is_finished(job) && clock_now() < end;) {
        usleep(MILLISECOND / MICROSECOND);
    }
    pthread_t thread = job->thread;
    if (atomic_exchange(&job->state, ABANDONED) == FINISHED) {
        job_finish(job);
    } else {
        pthread_detach(thread);
    }
}
