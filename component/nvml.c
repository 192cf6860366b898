#include "component/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

/* The driver ships the library, but not every toolkit has nvml.h. All calls return 0 on success. */
typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} pci_info_t;

typedef struct {
    int (*start)(void);
    int (*stop)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*uuid)(void *device, char *uuid, unsigned size);
    int (*pci_info)(void *device, pci_info_t *pci);
} nvml_t;

static bool load(nvml_t *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    return library != NULL && (nvml->start = dlsym(library, "nvmlInit_v2")) &&
           (nvml->stop = dlsym(library, "nvmlShutdown")) &&
           (nvml->count = dlsym(library, "nvmlDeviceGetCount_v2")) &&
           (nvml->handle = dlsym(library, "nvmlDeviceGetHandleByIndex_v2")) &&
           (nvml->uuid = dlsym(library, "nvmlDeviceGetUUID")) &&
           (nvml->pci_info = dlsym(library, "nvmlDeviceGetPciInfo_v3"));
}

static void add_if_accessible(const nvml_t *nvml, unsigned index, onc_devices_t *devices)
{
    __typeof__(*devices->list) *entry = &devices->list[devices->count];
    void *device = NULL;
    pci_info_t pci;
    if (nvml->handle(index, &device) != 0 ||
        nvml->uuid(device, entry->uuid, sizeof entry->uuid) != 0) {
        return;
    }
    /* A virtual machine may hide the bus; the GPU is then equally far from every core. */
    entry->bus_id[0] = '\0';
    if (nvml->pci_info(device, &pci) == 0) {
        (void)snprintf(entry->bus_id, sizeof entry->bus_id, "%04x:%02x:%02x.0", pci.domain, pci.bus,
                       pci.device);
    }
    devices->count++;
}

const char *onc_list_devices(onc_devices_t *devices)
{
    nvml_t nvml;
    devices->count = 0;
    if (!load(&nvml)) {
        return dlerror();
    }
    if (nvml.start() != 0) {
        return "nvmlInit failed";
    }
    unsigned count = 0;
    bool counted = nvml.count(&count) == 0;
    for (unsigned i = 0; i < count && devices->count < ONC_MOST_DEVICES; i++) {
        add_if_accessible(&nvml, i, devices);
    }
    nvml.stop();
    return counted ? NULL : "nvmlDeviceGetCount failed";
}
