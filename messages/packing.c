#include "messages/packing.h"

#include "compat/convertor.h"
#include "messages/location.h"
#include "messages/pipeline.h"
#include "runtime/transfer/host_copy.h"

#include "opal/mca/accelerator/base/base.h"

/* Like the accelerator's copies, this has finished when it returns. */
static bool move(block_t block, size_t first, size_t bytes, void *packed, direction_t direction)
{
    location_t data;
    onc_pointer_t other;
    bool on_device = onc_pointer_on_device(packed, &other);
    if (!locate(block, &data) || data.gpu == NULL || !location_holds(&data, block_bytes(block)) ||
        (on_device && !other.managed && other.device != data.gpu->device) ||
        (on_device && other.exportable && other.context != data.gpu->context)) {
        return false;
    }
    /* Given only a layout, the engine uses a kernel or fails. Walking the type instead would start
     * at its beginning for each fragment, while Open MPI keeps its place. */
    onc_end_t layout = {.memory = location_memory(&data)};
    ONC_IN_CONTEXT(data.gpu);
    if (onc_packing_describe(data.gpu, block, first, &layout.data) != CUDA_SUCCESS) {
        return false;
    }
    onc_transfer_t transfer = host_transfer(
        data.gpu, layout, end_at((uintptr_t)packed, on_device ? ONC_DEVICE : ONC_PAGEABLE), bytes,
        direction);
    transfer.order = ONC_IN_STREAM_ORDER;
    return onc_transfer_run(&transfer) == CUDA_SUCCESS;
}

static void pipe_fragment(void *message, size_t first, size_t bytes, void *packed)
{
    pipeline_move(message, first, bytes, packed);
}

ompi_datatype_t *packing_piped_byte(void)
{
    return compat_piped_byte();
}

static bool count_few(void *stretches, uintptr_t address, size_t bytes)
{
    enum {
        FEW_STRETCHES = 4
    };
    (void)address, (void)bytes;
    return ++*(int *)stretches <= FEW_STRETCHES;
}

/* With fewer, a copy for each beats a kernel. */
static bool has_many_stretches(block_t block)
{
    return !onc_block_walk(block, count_few, &(int){0});
}

void packing_hooks_start(void)
{
    if (!compat_packing_attach(&(compat_packing_hooks_t){has_many_stretches, move, pipe_fragment,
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
