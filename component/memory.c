/* Device allocations and page-locked host memory. */
#include "component/entries.h"

#include "runtime/ipc/exports.h"

#include <stdlib.h>

typedef struct registration {
    struct registration *next;
    void *address;
    onc_gpu_t *gpu;
} registration_t;

static onc_mutex_t registrations_lock = ONC_MUTEX(ONC_LOCK_HOST_REGISTRATIONS);
static registration_t *registrations;

int onc_mem_alloc(int device, void **address, size_t bytes)
{
    if (address == NULL || bytes == 0) {
        return OPAL_ERR_BAD_PARAM;
    }
    onc_gpu_t *gpu = NULL;
    CUdeviceptr allocation = 0;
    CUresult result = onc_gpu_numbered(device, &gpu);
    if (result == CUDA_SUCCESS) {
        ONC_IN_CONTEXT(gpu);
        result = ONC_CUDA(cuMemAlloc, &allocation, bytes);
    }
    *address = (void *)allocation;
    return onc_status_of("cuMemAlloc", result);
}

int onc_mem_release(ONC_UNUSED int device, void *address)
{
    onc_gpu_t *gpu = NULL;
    CUresult result = address != NULL ? onc_gpu_holding(address, &gpu) : CUDA_SUCCESS;
    if (gpu != NULL) {
        onc_exports_withdraw((uintptr_t)address, 1);
        ONC_IN_CONTEXT(gpu);
        result = ONC_CUDA(cuMemFree, (CUdeviceptr)address);
    }
    return onc_status_of("cuMemFree", result);
}

/* Network cards register this range, so for virtual memory it is not the whole reservation. */
int onc_get_address_range(ONC_UNUSED int device, const void *address, void **base, size_t *bytes)
{
    if (address == NULL || base == NULL || bytes == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    onc_gpu_t *gpu = NULL;
    CUdeviceptr start = 0;
    CUresult result = onc_gpu_holding(address, &gpu);
    if (result == CUDA_SUCCESS) {
        ONC_IN_CONTEXT(gpu);
        result = ONC_CUDA(cuMemGetAddressRange, &start, bytes, (CUdeviceptr)address);
    }
    *base = (void *)start;
    return onc_status_of("cuMemGetAddressRange", result);
}

/* A network card is about to use the buffer, and follows no stream. */
int onc_get_buffer_id(ONC_UNUSED int device, const void *address, opal_accelerator_buffer_id_t *id)
{
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    if (id == NULL || !onc_pointer_on_device(address, &pointer) ||
        onc_gpu_of(&pointer, &gpu) != CUDA_SUCCESS) {
        return OPAL_ERR_BAD_PARAM;
    }
    *id = pointer.buffer_id;
    return onc_wait_for_application(gpu);
}

/* Copies work without it, only slower, so a failure is not worth a warning. */
int onc_host_register(int device, void *address, size_t bytes)
{
    if (address == NULL || bytes == 0) {
        return OPAL_ERR_BAD_PARAM;
    }
    registration_t *added = malloc(sizeof *added);
    CUresult result = added ? onc_gpu_numbered(device, &added->gpu) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS) {
        ONC_IN_CONTEXT(added->gpu);
        result = ONC_CUDA(cuMemHostRegister, address, bytes, CU_MEMHOSTREGISTER_PORTABLE);
    }
    if (result != CUDA_SUCCESS) {
        ONC_NOTE("cuMemHostRegister of %zu bytes failed with %s; they stay pageable", bytes,
                 onc_cuda_failure(result));
        free(added);
        return OPAL_ERROR;
    }
    ONC_LOCKED(&registrations_lock);
    *added = (registration_t){registrations, address, added->gpu};
    registrations = added;
    return OPAL_SUCCESS;
}

static CUresult remove_registration(registration_t **link)
{
    registration_t *removed = *link;
    CUresult result = CUDA_SUCCESS;
    if (onc_gpu_alive(removed->gpu)) {
        ONC_IN_CONTEXT(removed->gpu);
        result = ONC_CUDA(cuMemHostUnregister, removed->address);
    }
    *link = removed->next;
    free(removed);
    return result;
}

int onc_host_unregister(ONC_UNUSED int device, void *address)
{
    ONC_LOCKED(&registrations_lock);
    registration_t **link = &registrations;
    while (*link != NULL && (*link)->address != address) {
        link = &(*link)->next;
    }
    CUresult result = *link != NULL ? remove_registration(link) : CUDA_SUCCESS;
    return onc_status_of("cuMemHostUnregister", result);
}

void onc_host_unregister_all(void)
{
    ONC_LOCKED(&registrations_lock);
    while (registrations != NULL) {
        remove_registration(&registrations);
    }
}
