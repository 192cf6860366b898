#include "collectives/routes/nccl/cgroups.h"

#include "collectives/call/messages.h"
#include "runtime/topology/nvml.h"

#include <stdlib.h>

/*
 * NCCL takes a GPU that it cannot see for one that CUDA_VISIBLE_DEVICES leaves out, chooses peer
 * access, and then fails to map its memory (p2pCanConnect in NCCL 2.28). Without peer access and
 * NVLink's multicast it goes through shared host memory. The user's own settings are kept.
 */
void nccl_allow_for_cgroups(const onc_gpu_t *gpu, const cards_t *others)
{
    if (getenv("NCCL_P2P_DISABLE") == NULL && getenv("NCCL_P2P_LEVEL") == NULL &&
        onc_nvml_hides_any(&gpu->uuid, others->uuids, others->count)) {
        log_detail("a cgroup hides other ranks' GPUs, so NCCL_P2P_DISABLE is set");
        setenv("NCCL_P2P_DISABLE", "1", false);
        setenv("NCCL_NVLS_ENABLE", "0", false);
    }
}
