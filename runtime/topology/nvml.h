/* NVML, which tells of GPUs without starting CUDA and leaves out those that a cgroup hides. */
#ifndef ONC_RUNTIME_TOPOLOGY_NVML_H
#define ONC_RUNTIME_TOPOLOGY_NVML_H

#include "runtime/cuda/driver.h"

enum {
    ONC_MOST_DEVICES = 64
};

typedef struct {
    int count;
    struct {
        char uuid[96];   /* "GPU-...", as CUDA_VISIBLE_DEVICES takes it */
        char bus_id[32]; /* empty where a virtual machine hides the bus */
    } list[ONC_MOST_DEVICES];
} onc_devices_t;

/* The GPUs that this process may open, whatever CUDA_VISIBLE_DEVICES says. Returns NULL, or what
 * went wrong. */
ONC_EXPORT const char *onc_list_devices(onc_devices_t *devices);

/* Whether NVLink joins `own` to each of the others that is not the same GPU. */
ONC_EXPORT bool onc_nvlink_joins(const CUuuid *own, const CUuuid *others, int count);

/* Whether this process may not open one of the others, as under a device cgroup. */
ONC_EXPORT bool onc_nvml_hides_any(const CUuuid *own, const CUuuid *others, int count);

#endif
