#include "component/nvml.h"

#include "runtime/topology/nvml.h"

#include <stdio.h>

static void add_if_accessible(const onc_nvml_t *nvml, unsigned index, onc_devices_t *devices)
{
    __typeof__(*devices->list) *entry = &devices->list[devices->count];
    void *device = NULL;
    onc_pci_info_t pci;
    if (nvml->by_index(index, &device) != 0 ||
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
    onc_nvml_t nvml;
    devices->count = 0;
    const char *problem = onc_nvml_start(&nvml);
    if (problem != NULL) {
        return problem;
    }
    unsigned count = 0;
    bool counted = nvml.count(&count) == 0;
    for (unsigned i = 0; i < count && devices->count < ONC_MOST_DEVICES; i++) {
        add_if_accessible(&nvml, i, devices);
    }
    nvml.stop();
    return counted ? NULL : "nvmlDeviceGetCount failed";
}
