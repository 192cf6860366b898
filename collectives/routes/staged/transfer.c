#include "collectives/routes/staged/transfer.h"

#include "collectives/call/residence.h"
#include "collectives/routes/staged/kernel_copy.h"
#include "runtime/datatype/copier.h"

static CUresult copy_blocks(const side_t *side, pinned_t *packed, direction_t direction,
                            onc_stream_t stream)
{
    onc_copier_t copier;
    onc_copier_open(&copier, packed, direction, stream);
    for (int i = 0; i < side->blocks; i++) {
        block_t block = side_block(side, i);
        size_t bytes = block_bytes(block);
        if (side_lacks(side, i)) {
            onc_copier_skip(&copier, bytes);
        } else if (bytes > 0) {
            onc_copier_add(&copier, block, bytes, residence_may_be_mixed(side, block));
        }
    }
    return onc_copier_close(&copier);
}

CUresult transfer_start(const side_t *side, pinned_t *packed, direction_t direction,
                        bool may_use_kernel, onc_event_t *event)
{
    onc_stream_t which = direction == TO_PACKED ? ONC_STREAM_KERNELS : ONC_STREAM_DRAIN;
    CUstream stream = packed->gpu->streams[which];
    side_t joined = side_joined(side);
    bool switched = onc_gpu_enter(packed->gpu);
    CUresult result = CUDA_SUCCESS;
    /* A kernel that cannot be launched leaves the work to the copy engine. */
    if (!may_use_kernel || !kernel_copy_fits(&joined, packed) ||
        kernel_copy_start(&joined, packed, direction, which, event) != CUDA_SUCCESS) {
        result = copy_blocks(&joined, packed, direction, which);
        result = result == CUDA_SUCCESS ? onc_event_record(event, packed->gpu, stream) : result;
    }
    if (result != CUDA_SUCCESS) {
        /* What was queued must not outlive the call. */
        ONC_CUDA(cuStreamSynchronize, stream);
    }
    onc_gpu_leave(switched);
    return result;
}
