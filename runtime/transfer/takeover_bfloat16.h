/* The part of takeover.h for tasks on bfloat16, whose totals are wider than their numbers. */
#ifndef ONC_RUNTIME_TRANSFER_TAKEOVER_BFLOAT16_H
#define ONC_RUNTIME_TRANSFER_TAKEOVER_BFLOAT16_H

#include "runtime/kernels/launcher.h"

CUresult takeover_bfloat16(onc_gpu_t *gpu, const reduction_t *reduction, const task_t *task,
                           const uint64_t *addresses);

#endif
