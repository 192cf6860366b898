/*
 * The kernels that the application has launched on other streams than the legacy one, and has not
 * waited for since. MPI calls do not wait for those, so they may be running during one.
 */
#ifndef ONC_RUNTIME_CUDA_SIDE_WORK_H
#define ONC_RUNTIME_CUDA_SIDE_WORK_H

#include "runtime/cuda/driver.h"

#include <stdint.h>

/* Before and after a launch. The first is true if there was no side work until now. */
bool side_work_begin_launch(CUstream stream);
void side_work_end_launch(CUstream stream);

/* There is taken to be side work from now on, whatever the application waits for. */
void side_work_assume_for_good(void);

/* Take this before a wait, and give it to one of the next two when that has succeeded. */
uint64_t side_work_launches(void);

/* True if that was the last side work. */
bool side_work_end_stream(CUstream stream, uint64_t launches);
bool side_work_end_context(CUcontext context, uint64_t launches);

#endif
