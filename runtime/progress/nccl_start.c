#include "runtime/progress/nccl_start.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/job.h"
#include "runtime/util/clock.h"

#include "ompi_config.h"

#include "mpi.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/runtime/opal_progress.h"

#include <sched.h>
#include <unistd.h>

/*
 * A request that takes longer is waiting for a rank that has yet to start it. That rank will either
 * refuse NCCL, or wait here in its turn.
 */
static const uint64_t longest_wait = SECOND;

static void await_requests(void *may_call_mpi)
{
    for (uint64_t end = clock_now() + longest_wait;
         onc_application.nccl_requests > 0 && clock_now() < end; sched_yield()) {
        if (*(const bool *)may_call_mpi) {
            opal_progress();
        }
    }
}

/*
 * Between nodes, requests advance only in Open MPI's progress loop. This thread is within an NCCL
 * call and must not make another, so a job runs that loop in its place.
 */
void finish_nccl_requests(void)
{
    CUcontext context = NULL;
    if (onc_application.nccl_requests == 0) {
        return;
    }
    bool may_call_mpi = opal_using_threads() ||
                        (ompi_mpi_thread_provided <= MPI_THREAD_FUNNELED && gettid() == getpid());
    ONC_CUDA(cuCtxGetCurrent, &context);
    onc_job_t *job = onc_job_start(await_requests, &may_call_mpi, context);
    if (job != NULL) {
        onc_job_finish(job);
    }
}
