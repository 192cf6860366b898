/* What NCCL would use between this node and others, as far as that is known without loading it. */
#ifndef ONC_RUNTIME_TOPOLOGY_NETWORK_H
#define ONC_RUNTIME_TOPOLOGY_NETWORK_H

#include "runtime/util/export.h"

#include <stdbool.h>

#define ONC_RDMA_DEVICES "/sys/class/infiniband"

/*
 * True unless that folder has an active InfiniBand or RoCE port that NCCL may use, or NCCL is told
 * to use a network plug-in.
 */
ONC_EXPORT bool onc_nccl_has_only_sockets(const char *rdma_devices);

#endif
