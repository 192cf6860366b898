/*
 * That CUDA grants peer access does not mean that it works: an IOMMU or PCI access control can
 * misdirect the traffic (CUDA C++ Programming Guide, "IOMMU on Linux"; NCCL User Guide, "PCI Access
 * Control Services"). So a pattern crosses each pair of GPUs before any user's data does.
 */
#ifndef ONC_RUNTIME_IPC_PEER_ACCESS_H
#define ONC_RUNTIME_IPC_PEER_ACCESS_H

#include "runtime/shm/segment.h"

/* Makes, once, the probe: the memory on this GPU with which other processes test their access. */
ONC_EXPORT CUresult onc_peer_access_offer(onc_gpu_t *gpu);

/*
 * Tests access from `gpu` to the peer's GPU `theirs`, once for each pair. Returns success, the
 * error with which CUDA refuses, or ONC_ERROR_GARBLED. If memory or our kernels are lacking, it
 * returns that error and tests again next time. The peer need not be in an MPI call.
 */
ONC_EXPORT CUresult onc_peer_access_check(onc_gpu_t *gpu, peer_t *peer, const CUuuid *theirs);

#endif
