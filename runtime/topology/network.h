/* What joins this node to others, as far as that is known without loading NCCL or asking UCX. */
#ifndef ONC_RUNTIME_TOPOLOGY_NETWORK_H
#define ONC_RUNTIME_TOPOLOGY_NETWORK_H

#include "runtime/util/export.h"

#include <stdbool.h>

#define ONC_RDMA_DEVICES "/sys/class/infiniband"
#define ONC_NVLINK_CHANNELS "/dev/nvidia-caps-imex-channels"

/*
 * True unless that folder has an active InfiniBand or RoCE port that NCCL may use, or NCCL is told
 * to use a network plug-in.
 */
ONC_EXPORT bool onc_nccl_has_only_sockets(const char *rdma_devices);

/* True unless there is an active port of any kind, or the folder of NVLink between nodes exists. */
ONC_EXPORT bool onc_node_has_only_sockets(const char *rdma_devices, const char *nvlink_channels);

#endif
