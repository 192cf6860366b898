/* When a UCX with CUDA is better not given a contiguous device buffer. */
#include "messages/passage.h"

#include "runtime/ipc/exports.h"
#include "runtime/topology/network.h"

enum {
    ROOM_FOR_STREAMS = 32 << 20
};

bool ucx_would_stage(void)
{
    return compat_pml_is("ucx") && compat_ucx_has_cuda() &&
           (int)opal_process_info.num_local_peers + 1 < ompi_proc_world_size() &&
           onc_node_has_only_sockets(ONC_RDMA_DEVICES, ONC_NVLINK_CHANNELS);
}

/* UCX makes its streams in its first copies. */
static bool has_room(onc_gpu_t *gpu)
{
    if (!gpu->had_room_for_ucx) {
        size_t left = 0;
        size_t total = 0;
        ONC_IN_CONTEXT(gpu);
        if (ONC_CUDA(cuMemGetInfo, &left, &total) == CUDA_SUCCESS && left >= ROOM_FOR_STREAMS) {
            gpu->had_room_for_ucx = true;
        }
    }
    return gpu->had_room_for_ucx;
}

/* UCX in a peer can undo its own mappings of a freed buffer, but not ours. */
bool ucx_survives(const onc_pointer_t *pointer)
{
    CUcontext current = NULL;
    onc_gpu_t *gpu = NULL;
    ONC_CUDA(cuCtxGetCurrent, &current);
    return current != NULL && onc_gpu_of(pointer, &gpu) == CUDA_SUCCESS && has_room(gpu) &&
           !(pointer->exportable && onc_exports_obstruct(pointer));
}
