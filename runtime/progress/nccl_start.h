#ifndef ONC_RUNTIME_PROGRESS_NCCL_START_H
#define ONC_RUNTIME_PROGRESS_NCCL_START_H

/*
 * Within the application's first start of NCCL, lets our requests finish that may still launch NCCL
 * kernels. Their kernels then precede the application's on every rank.
 */
void finish_nccl_requests(void);

#endif
