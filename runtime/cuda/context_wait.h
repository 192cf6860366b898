/*
 * Finds out without blocking when all of a context's present work has ended. A driver before CUDA
 * 12.5 has no event for that, so there a thread calls cuCtxSynchronize. The context is current.
 */
#ifndef ONC_RUNTIME_CUDA_CONTEXT_WAIT_H
#define ONC_RUNTIME_CUDA_CONTEXT_WAIT_H

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/job.h"

typedef struct {
    CUevent event;
    onc_job_t *job;
} context_wait_t;

CUresult context_wait_create(context_wait_t *wait);
void context_wait_destroy(context_wait_t *wait, bool context_alive);

/* It spoils any capture that is open. False if the wait could not be begun. */
bool context_wait_record(context_wait_t *wait, const onc_gpu_t *gpu);

/* Also after an error, since no work is left then. */
bool context_wait_is_over(context_wait_t *wait);

/* Whether it takes a thread. */
static inline bool context_wait_blocks(void)
{
    return onc_cuda.cuCtxRecordEvent == NULL;
}

/* What even an idle context needs to answer. */
uint64_t context_wait_least_patience(void);

#endif
