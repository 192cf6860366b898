#include "collectives/nccl/job.h"

#include "collectives/core/clock.h"
#include "collectives/core/thread.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RUNNING,
    FINISHED,
    ABANDONED
};

struct job {
    const job_class_t *class;
    CUcontext context;
    pthread_t thread;
    atomic_int state;
    size_t bytes;
    max_align_t data[];
};

static void discard(job_t *job)
{
    if (job->class->discard != NULL) {
        job->class->discard(job->data);
    }
    free(job);
}

static void *run(void *argument)
{
    job_t *job = argument;
    onc_cuda.cuCtxSetCurrent(job->context);
    job->class->run(job->data, job);
    if (atomic_exchange(&job->state, FINISHED) == ABANDONED) {
        discard(job);
    }
    return NULL;
}

job_t *job_start(const job_class_t *class, CUcontext context, const void *data, size_t bytes)
{
    job_t *job = calloc(1, sizeof *job + bytes);
    if (job == NULL) {
        return NULL;
    }
    job->class = class;
    job->context = context;
    job->bytes = bytes;
    memcpy(job->data, data, bytes);
    if (!thread_start(&job->thread, run, job)) {
        free(job);
        return NULL;
    }
    return job;
}

bool job_is_finished(const job_t *job)
{
    return job->state == FINISHED;
}

bool job_is_abandoned(const job_t *job)
{
    return job->state == ABANDONED;
}

void job_finish(job_t *job, void *data)
{
    pthread_join(job->thread, NULL);
    memcpy(data, job->data, job->bytes);
    free(job);
}

void job_abandon(job_t *job)
{
    pthread_detach(job->thread);
    if (atomic_exchange(&job->state, ABANDONED) == FINISHED) {
        discard(job);
    }
}

void job_allow(job_t *job, uint64_t time)
{
    for (uint64_t end = clock_now() + time; !job_is_finished(job) && clock_now() < end;) {
        usleep(MILLISECOND / MICROSECOND);
    }
    if (job_is_finished(job)) {
        pthread_join(job->thread, NULL);
        discard(job);
    } else {
        job_abandon(job);
    }
}
