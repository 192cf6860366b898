/* Lists GPUs through NVML, which does not start CUDA and leaves out those that a cgroup hides. */
#ifndef ONC_COMPONENT_NVML_H
#define ONC_COMPONENT_NVML_H

#include "component/placement.h"

/* Returns NULL, or what went wrong. */
const char *onc_list_devices(onc_devices_t *devices);

#endif
