#include "onesided/together.h"

#include "runtime/transfer/host_copy.h"

enum {
    LARGEST_BY_KERNEL = 32 << 10,
    /*
     * A call to a copy engine costs a few microseconds. Without MPS, a kernel may cost a switch
     * between processes, which is worth this many of them.
     */
    COPIES_PER_SWITCH = 64,
    COPIES_PER_LAUNCH = 4
};

static bool is_worth_a_kernel(together_t *together, onc_gpu_t *gpu)
{
    if (together->count < (gpu->under_mps ? COPIES_PER_LAUNCH : COPIES_PER_SWITCH)) {
        return false;
    }
    if (together->asked != gpu) {
        together->asked = gpu;
        together->has_kernels = onc_transfer_load_kernels(gpu) == CUDA_SUCCESS;
    }
    return together->has_kernels;
}

CUresult together_describe(together_t *together, onc_transfer_t *transfer, block_t block,
                           const onc_pointer_t *allocation, onc_end_t host, size_t bytes)
{
    onc_gpu_t *gpu = NULL;
    ONC_TRY(onc_gpu_of(allocation, &gpu));
    bool is_one_stretch =
        block_is_dense(block) && block_start(block) + bytes <= allocation->base + allocation->size;
    onc_end_t end = is_one_stretch && allocation->managed ? end_at(block_start(block), ONC_MANAGED)
                                                          : end_of_buffer(block);
    *transfer = host_transfer(gpu, end, host, bytes, together->direction);
    transfer->by_kernel = bytes <= LARGEST_BY_KERNEL && is_one_stretch && !allocation->managed &&
                          is_worth_a_kernel(together, gpu);
    return CUDA_SUCCESS;
}
