/* NCCL calls that may wait for other ranks run on a thread, so that MPI keeps progressing. */
#ifndef ONC_ROUTES_NCCL_JOB_H
#define ONC_ROUTES_NCCL_JOB_H

#include "runtime/cuda/driver.h"

#include <stdint.h>

typedef struct job job_t;

/* Calls run(data) with the context current. NULL if the thread cannot start. */
job_t *job_start(void (*run)(void *data), void *data, CUcontext context);

bool job_is_finished(const job_t *job);

/* Waits for the job, and frees it. */
void job_finish(job_t *job);

/* The same, but after that many nanoseconds the job is left to end by itself. */
void job_allow(job_t *job, uint64_t time);

#endif
