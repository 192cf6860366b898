#include "runtime/cuda/pointer.h"

#include "runtime/cuda/hooks.h"
#include "runtime/cuda/host_memory.h"
#include "runtime/util/history.h"

/* cuMemCreate can put memory on the host that only GPUs may touch. */
static bool is_hidden_from_cpu(const void *address)
{
    void *for_cpu = NULL;
    pointer_attribute((CUdeviceptr)address, CU_POINTER_ATTRIBUTE_HOST_POINTER, (void *)&for_cpu);
    return for_cpu == NULL;
}

static bool ask_driver(const void *address, onc_pointer_t *pointer)
{
    /* The driver writes booleans as one byte or as four, so they start out as zero. */
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    unsigned synchronous = 0;
    CUmemoryPool pool = NULL;
    *pointer = (onc_pointer_t){0};
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_CONTEXT,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                        CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    void *values[] = {&type,        &pointer->context,   &pointer->device, &managed,
                      &exportable,  &pointer->buffer_id, &pointer->base,   &pointer->size,
                      &synchronous, (void *)&pool};
    if (ONC_CUDA(cuPointerGetAttributes, sizeof attributes / sizeof *attributes, attributes, values,
                 (CUdeviceptr)address) != CUDA_SUCCESS) {
        return false;
    }
    if (type == 0) {
        host_memory_learn((uintptr_t)address);
        return false;
    }
    if (type == CU_MEMORYTYPE_HOST && managed == 0 && pointer->context != NULL && pool == NULL &&
        onc_application.is_hooked) {
        host_memory_learn_pinned((uintptr_t)address);
    }
    bool is_virtual = pointer->context == NULL && pool == NULL;
    pointer->managed = managed != 0;
    pointer->pooled = pool != NULL;
    pointer->exportable = exportable != 0 && managed == 0 && pointer->context != NULL;
    pointer->needs_sync_memops = synchronous == 0 && managed == 0;
    return type == CU_MEMORYTYPE_DEVICE || managed != 0 ||
           (is_virtual && is_hidden_from_cpu(address));
}

bool onc_pointer_is_plainly_on_host(const void *address)
{
    if (host_memory_is_known((uintptr_t)address)) {
        return true;
    }
    unsigned type = 0;
    CUresult result =
        pointer_attribute((CUdeviceptr)address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type);
    if (result != CUDA_SUCCESS || type != 0) {
        return false;
    }
    host_memory_learn((uintptr_t)address);
    return true;
}

bool onc_pointer_on_device(const void *address, onc_pointer_t *pointer)
{
    onc_pointer_t unused;
    bool on_device = onc_driver_started() && !host_memory_is_known((uintptr_t)address) &&
                     ask_driver(address, pointer != NULL ? pointer : &unused);
    if (on_device) {
        onc_history_note(&onc_history.has_met_device_buffer);
    }
    return on_device;
}

CUresult onc_host_map(void *memory, size_t bytes, CUdeviceptr *device_address)
{
    ONC_TRY(ONC_CUDA(cuMemHostRegister, memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP));
    CUresult result = ONC_CUDA(cuMemHostGetDevicePointer, device_address, memory, 0);
    if (result != CUDA_SUCCESS) {
        ONC_CUDA(cuMemHostUnregister, memory);
    }
    return result;
}
