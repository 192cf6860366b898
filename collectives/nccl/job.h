/* NCCL calls that may wait for other ranks run on a thread, so that MPI keeps progressing. */
#ifndef ONC_NCCL_JOB_H
#define ONC_NCCL_JOB_H

#include "common/driver.h"

#include <stdint.h>

typedef struct job job_t;

typedef struct {
    void (*run)(void *data, const job_t *job);
    void (*discard)(void *data); /* may be NULL; for a job that ran after it was abandoned */
} job_class_t;

/* The job gets a copy of `data`, and runs with the context current. NULL if it cannot start. */
job_t *job_start(const job_class_t *class, CUcontext context, const void *data, size_t bytes);

bool job_is_finished(const job_t *job);
bool job_is_abandoned(const job_t *job);

/* Waits for the job, and copies its data back. */
void job_finish(job_t *job, void *data);

void job_abandon(job_t *job);

/* Waits for the job, but abandons it after that many nanoseconds. */
void job_allow(job_t *job, uint64_t time);

#endif
