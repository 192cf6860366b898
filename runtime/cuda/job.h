/*
 * A call that may block for any length of time, as NCCL's set-up does, runs on a
 * thread that ends with it. MPI and the background thread keep going meanwhile. The thread takes
 * none of the application's signals, and spoils no graph capture.
 */
#ifndef ONC_RUNTIME_CUDA_JOB_H
#define ONC_RUNTIME_CUDA_JOB_H

#include "runtime/cuda/driver.h"

#include <stdint.h>

typedef struct onc_job onc_job_t;

/* Calls run(data) with the context current, which may be NULL. NULL if the thread cannot start. */
ONC_EXPORT onc_job_t *onc_job_start(void (*run)(void *data), void *data, CUcontext context);

ONC_EXPORT bool onc_job_is_finished(const onc_job_t *job);

/* Waits for the job, and frees it. */
ONC_EXPORT void onc_job_finish(onc_job_t *job);

/* The same, but after that many nanoseconds the job is left to end by itself. */
ONC_EXPORT void onc_job_allow(onc_job_t *job, uint64_t time);

#endif
