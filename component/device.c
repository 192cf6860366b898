/* Which device an address or a thread belongs to. Nothing here starts CUDA or sets a context. */
#include "component/entries.h"

#include <stdio.h>

/* The device last seen. It stands in for the current one on a thread that has no context. */
static atomic_int last_device = MCA_ACCELERATOR_NO_DEVICE_ID;

static void remember_device(int device)
{
    if (atomic_load_explicit(&last_device, memory_order_relaxed) != device) {
        atomic_store_explicit(&last_device, device, memory_order_relaxed);
    }
}

int onc_check_addr(const void *address, int *device, uint64_t *flags)
{
    if (device == NULL || flags == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    *device = MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
    onc_pointer_t pointer;
    if (address == NULL || !onc_pointer_on_device(address, &pointer)) {
        return 0;
    }
    *device = pointer.device;
    *flags = pointer.managed ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0;
    remember_device(pointer.device);
    return 1;
}

/* Succeeds without a context too, since Open MPI asks on any thread. */
int onc_get_device(int *device)
{
    if (device == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    if (ONC_CUDA(cuCtxGetDevice, device) == CUDA_SUCCESS) {
        remember_device(*device);
    } else {
        *device = atomic_load_explicit(&last_device, memory_order_relaxed);
    }
    return OPAL_SUCCESS;
}

CUresult onc_gpu_numbered(int device, onc_gpu_t **gpu)
{
    if (device == MCA_ACCELERATOR_NO_DEVICE_ID) {
        onc_get_device(&device);
    }
    return onc_gpu_of(&(onc_pointer_t){.device = device}, gpu);
}

CUresult onc_gpu_holding(const void *address, onc_gpu_t **gpu)
{
    onc_pointer_t pointer;
    return onc_pointer_on_device(address, &pointer) ? onc_gpu_of(&pointer, gpu)
                                                    : CUDA_ERROR_INVALID_VALUE;
}

/* For queries whose failure Open MPI handles, so that the user need not be told. */
static int quiet_status_of(const char *call, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        ONC_NOTE("%s failed with %s", call, onc_cuda_failure(result));
    }
    return result == CUDA_SUCCESS ? OPAL_SUCCESS : OPAL_ERROR;
}

int onc_get_device_pci_attr(int device, opal_accelerator_pci_attr_t *pci)
{
    if (pci == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    if (device == MCA_ACCELERATOR_NO_DEVICE_ID) {
        onc_get_device(&device);
    }
    char bus_id[32] = "";
    CUresult result = ONC_CUDA(cuDeviceGetPCIBusId, bus_id, sizeof bus_id - 1, device);
    *pci = (opal_accelerator_pci_attr_t){0};
    /* NOLINTNEXTLINE(cert-err34-c): the driver wrote it */
    (void)sscanf(bus_id, "%hx:%hhx:%hhx.%hhx", &pci->domain_id, &pci->bus_id, &pci->device_id,
                 &pci->function_id);
    return quiet_status_of("cuDeviceGetPCIBusId", result);
}

/* The peer's device number need not exist in this process. */
int onc_device_can_access_peer(int *access, int device, int peer)
{
    if (access == NULL) {
        return OPAL_ERR_BAD_PARAM;
    }
    return quiet_status_of("cuDeviceCanAccessPeer",
                           ONC_CUDA(cuDeviceCanAccessPeer, access, device, peer));
}
