#include "runtime/datatype/host_copy.h"

#include "runtime/cuda/order.h"
#include "runtime/datatype/survey.h"

#include "opal/runtime/opal_progress.h"

#include <sched.h>
#include <string.h>

enum {
    MOST_PINNED_IN_VAIN = 16 << 20
};

bool onc_block_on_device(block_t block, onc_pointer_t *pointer)
{
    if (block_bytes(block) == 0) {
        return false;
    }
    if (block.base != (uintptr_t)MPI_BOTTOM) {
        return onc_pointer_on_device((const void *)block_start(block), pointer);
    }
    onc_survey_t survey = {0};
    if (onc_driver_started()) {
        onc_survey_add(&survey, block);
    }
    *pointer = survey.first;
    return survey.on_device;
}

/* A receive may be far longer than its message, and pinning costs more than copying. */
static void shrink(pinned_t **packed, size_t bytes)
{
    pinned_t *large = *packed;
    pinned_t *small = large->device_address == 0 && large->bytes - bytes > MOST_PINNED_IN_VAIN &&
                              bytes < large->bytes / 2
                          ? onc_pinned_take(large->gpu, bytes)
                          : NULL;
    if (small != NULL) {
        memcpy(small->memory, large->memory, bytes);
        onc_pinned_give_back(large);
        *packed = small;
    }
}

CUresult onc_host_copy_start(block_t block, size_t bytes, pinned_t **packed, direction_t direction,
                             onc_event_t *event)
{
    onc_gpu_t *gpu = (*packed)->gpu;
    /* Neither stream ever waits for the application's work. */
    onc_stream_t stream = direction == TO_PACKED ? ONC_STREAM_DRAIN : ONC_STREAM_RECEIVES;
    shrink(packed, bytes);
    bool switched = onc_gpu_enter(gpu);
    onc_copier_t copier;
    onc_copier_open(&copier, *packed, direction, stream);
    onc_copier_add(&copier, block, bytes, !block_is_dense(block));
    CUresult result = onc_copier_close(&copier);
    result = result == CUDA_SUCCESS ? onc_event_record(event, gpu, gpu->streams[stream]) : result;
    if (result != CUDA_SUCCESS) {
        /* What was queued must not outlive the request. */
        ONC_CUDA(cuStreamSynchronize, gpu->streams[stream]);
    }
    onc_gpu_leave(switched);
    return result;
}

CUresult onc_host_copy_on(onc_gpu_t *gpu, block_t block, size_t bytes, void *host,
                          direction_t direction)
{
    pinned_t *packed = onc_pinned_take(gpu, bytes);
    if (packed == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (direction == FROM_PACKED) {
        memcpy(packed->memory, host, bytes);
    }
    onc_event_t copied = {0};
    CUresult result = onc_host_copy_start(block, bytes, &packed, direction, &copied);
    while (result == CUDA_SUCCESS && copied.handle != NULL) {
        result = onc_event_poll(&copied);
        if (result == CUDA_ERROR_NOT_READY) {
            result = CUDA_SUCCESS;
            (void)(opal_progress_yield_when_idle && sched_yield());
        }
    }
    if (direction == TO_PACKED) {
        memcpy(host, packed->memory, bytes);
    }
    onc_pinned_give_back(packed);
    return result;
}

static void copy_by_cpu(block_t block, size_t bytes, void *host, direction_t direction)
{
    bool packs = direction == TO_PACKED;
    struct iovec piece = {host, bytes};
    uint32_t count = 1;
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    (packs ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv)(
        ompi_mpi_local_convertor, &block.type->super, block.count, (void *)block.base, 0,
        &convertor);
    (packs ? opal_convertor_pack : opal_convertor_unpack)(&convertor, &piece, &count, &bytes);
    OBJ_DESTRUCT(&convertor);
}

CUresult onc_host_copy(block_t block, size_t bytes, void *host, direction_t direction)
{
    onc_pointer_t pointer;
    if (bytes == 0) {
        return CUDA_SUCCESS;
    }
    if (!onc_block_on_device(block, &pointer)) {
        copy_by_cpu(block, bytes, host, direction);
        return CUDA_SUCCESS;
    }
    onc_gpu_t *gpu = NULL;
    CUresult result = onc_gpu_of(&pointer, &gpu);
    result = result == CUDA_SUCCESS ? onc_order_thread(gpu) : result;
    return result == CUDA_SUCCESS ? onc_host_copy_on(gpu, block, bytes, host, direction) : result;
}
