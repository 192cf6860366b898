/* Which calls spoil an open stream capture. Callers hold the lock. */
#ifndef ONC_SIM_CUDA_CAPTURE_H
#define ONC_SIM_CUDA_CAPTURE_H

#include "tests/sim/cuda/queue.h"

/*
 * Whether the calling thread's mode and the open captures rule out queries, allocations
 * and such.
 */
bool sim_capture_forbids_unsafe_calls(void);

/* Each spoils the captures that are in the way, and returns the call's error if there are any. */
CUresult sim_capture_spoil_by_unsafe_call(void);
CUresult sim_capture_check_stream(const stream_t *stream);
CUresult sim_capture_check_context(CUcontext context);
CUresult sim_capture_check_wait(CUstream handle);

/* Records the work if its stream is being captured. */
bool sim_capture_takes(const work_t *work);

#endif
