/* NVML, which tells of GPUs without starting CUDA and leaves out those that a cgroup hides. */
#ifndef ONC_RUNTIME_TOPOLOGY_NVML_H
#define ONC_RUNTIME_TOPOLOGY_NVML_H

#include "runtime/cuda/driver.h"

/* The driver ships the library, but not every toolkit has nvml.h. All calls return 0 on success. */
typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} onc_pci_info_t;

typedef struct {
    int (*start)(void);
    int (*stop)(void);
    int (*count)(unsigned *count);
    int (*by_index)(unsigned index, void **device);
    int (*by_uuid)(const char *uuid, void **device);
    int (*uuid)(void *device, char *uuid, unsigned size);
    int (*pci_info)(void *device, onc_pci_info_t *pci);
    int (*p2p_status)(void *device, void *other, int capability, int *status);
} onc_nvml_t;

/* Fills the table and starts NVML; the caller stops it. Returns NULL, or what went wrong. */
ONC_EXPORT const char *onc_nvml_start(onc_nvml_t *nvml);

/* Whether NVLink joins `own` to each of the others that is not the same GPU. */
ONC_EXPORT bool onc_nvlink_joins(const CUuuid *own, const CUuuid *others, int count);

/* Whether this process may not open one of the others, as under a device cgroup. */
ONC_EXPORT bool onc_nvml_hides_any(const CUuuid *own, const CUuuid *others, int count);

#endif
