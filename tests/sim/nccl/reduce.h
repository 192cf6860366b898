/* NCCL's arithmetic. Plain C, shared with C++. */
#ifndef ONC_SIM_NCCL_REDUCE_H
#define ONC_SIM_NCCL_REDUCE_H

#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif

void reduce_into(void *total, const void *next, size_t bytes, ncclDataType_t type, ncclRedOp_t op);

#ifdef __cplusplus
}
#endif

#endif
