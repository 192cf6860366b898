/* Lists GPUs without starting CUDA. */
#ifndef ONC_COMPONENT_NVML_H
#define ONC_COMPONENT_NVML_H

#include "component/placement.h"

/* Returns NULL, or what went wrong. */
const char *onc_list_devices(onc_devices_t *devices);

#endif
