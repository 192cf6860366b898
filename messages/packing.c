#include "messages/packing.h"

#include "compat/convertor.h"
#include "messages/host_copies.h"
#include "messages/location.h"
#include "runtime/cuda/order.h"
#include "runtime/memory/pinned.h"

#include "opal/mca/accelerator/base/base.h"

#include <sys/param.h>

enum {
    BOUNCE_BYTES = 4 << 20
};

/* The context is current. Like the accelerator's copies, this has finished when it returns. */
static CUresult run_kernel(const location_t *data, size_t first, size_t bytes, uint64_t packed,
                           direction_t direction)
{
    onc_event_t earlier_work = {0};
    CUresult result = onc_order_stream(&earlier_work, data->gpu, ONC_STREAM_MEMCPY);
    onc_event_clear(&earlier_work);
    if (result == CUDA_SUCCESS) {
        result = onc_packing_enqueue(data->gpu, ONC_STREAM_MEMCPY, data->block, first, bytes,
                                     packed, direction);
    }
    return result == CUDA_SUCCESS
               ? ONC_CUDA(cuStreamSynchronize, data->gpu->streams[ONC_STREAM_MEMCPY])
               : result;
}

static CUresult run_through_pinned(const location_t *data, size_t first, size_t bytes, char *packed,
                                   direction_t direction)
{
    pinned_t *bounce = onc_pinned_take(data->gpu, MIN(bytes, BOUNCE_BYTES));
    if (bounce == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUresult result = onc_pinned_pin(bounce);
    for (size_t done = 0; result == CUDA_SUCCESS && done < bytes; done += BOUNCE_BYTES) {
        size_t piece = MIN(bytes - done, BOUNCE_BYTES);
        if (direction == FROM_PACKED) {
            memcpy(bounce->memory, packed + done, piece);
        }
        result = run_kernel(data, first + done, piece, bounce->device_address, direction);
        if (direction == TO_PACKED) {
            memcpy(packed + done, bounce->memory, piece);
        }
    }
    onc_pinned_give_back(bounce);
    return result;
}

static bool move(block_t block, size_t first, size_t bytes, void *packed, direction_t direction)
{
    location_t data;
    onc_pointer_t other;
    bool on_device = onc_pointer_on_device(packed, &other);
    if (!locate(block, block_bytes(block), &data) ||
        (on_device && !other.managed && other.device != data.gpu->device) ||
        (on_device && other.exportable && other.context != data.gpu->context)) {
        return false;
    }
    bool switched = onc_gpu_enter(data.gpu);
    CUresult result = on_device ? run_kernel(&data, first, bytes, (uintptr_t)packed, direction)
                                : run_through_pinned(&data, first, bytes, packed, direction);
    onc_gpu_leave(switched);
    return result == CUDA_SUCCESS;
}

static bool has_many_stretches(block_t block)
{
    return !has_few_stretches(block);
}

void packing_hooks_start(void)
{
    if (!compat_packing_attach(&(compat_packing_hooks_t){touches_device, has_many_stretches, move,
                                                         pack_external, unpack_external,
                                                         lend_buffer, take_buffer_back})) {
        opal_output_verbose(1, opal_accelerator_base_framework.framework_output,
                            "ompi-nccl: libmpi was linked with -Bsymbolic, so external32 data and "
                            "attached buffers must be on the host");
    }
}

void packing_hooks_stop(void)
{
    compat_packing_detach();
}
