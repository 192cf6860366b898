/* The contiguous device buffers on which a UCX with CUDA would end the process. */
#ifndef ONC_MESSAGES_STAGING_UCX_H
#define ONC_MESSAGES_STAGING_UCX_H

#include "runtime/cuda/pointer.h"

/* False if this thread has to stage the buffer for now. */
bool ucx_survives(const onc_pointer_t *pointer);

#endif
