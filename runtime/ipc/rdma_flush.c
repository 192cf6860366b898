/*
 * A network card can write straight into device memory. Most GPUs make such writes visible to their
 * own kernels only, and another GPU could still read what was there before.
 */
#include "runtime/ipc/exports.h"

#include "ompi_config.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/proc/proc.h"

#include <string.h>

/* UCX and libfabric may use a network card within a node too. */
static bool may_use_network(void)
{
    return ompi_proc_world_size() > (int)opal_process_info.num_local_peers + 1 ||
           strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ob1") != 0;
}

CUresult onc_rdma_flush(const onc_gpu_t *gpu)
{
    if (!gpu->orders_rdma_for_itself || !may_use_network()) {
        return CUDA_SUCCESS;
    }
    ONC_IN_CONTEXT(gpu);
    return ONC_CUDA(cuFlushGPUDirectRDMAWrites, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES);
}
