#include "collectives/routes/nccl/p2p.h"

#include "collectives/call/messages.h"
#include "runtime/ipc/peer_access.h"
#include "runtime/topology/nvml.h"

#include <stdlib.h>

bool nccl_p2p_is_garbled(onc_gpu_t *gpu, const cards_t *others)
{
    bool garbled = false;
    for (int i = 0; !garbled && i < others->count; i++) {
        peer_t *peer = onc_segment_attach(&others->segments[i]);
        garbled = peer != NULL &&
                  onc_peer_access_check(gpu, peer, &others->uuids[i]) == ONC_ERROR_GARBLED;
    }
    return garbled;
}

/*
 * NCCL takes a GPU that a device cgroup hides, as Slurm's --gpus-per-task does, for
 * one that CUDA_VISIBLE_DEVICES leaves out, chooses peer access, and then fails to map its memory
 * (p2pCanConnect in NCCL 2.28). Without peer access and NVLink's multicast it goes through shared
 * host memory. The user's own settings are kept.
 */
void nccl_p2p_restrict(const onc_gpu_t *gpu, const cards_t *others, bool garbled)
{
    if (getenv("NCCL_P2P_DISABLE") == NULL && getenv("NCCL_P2P_LEVEL") == NULL &&
        (garbled || onc_nvml_hides_any(&gpu->uuid, others->uuids, others->count))) {
        log_detail("%s, so NCCL_P2P_DISABLE is set",
                   garbled ? "peer access garbles data" : "a cgroup hides other ranks' GPUs");
        setenv("NCCL_P2P_DISABLE", "1", false);
        setenv("NCCL_NVLS_ENABLE", "0", false);
    }
}
