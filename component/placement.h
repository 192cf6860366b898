/* Which GPU each rank of a node gets. Pure functions: every rank works out the same answer. */
#ifndef ONC_COMPONENT_PLACEMENT_H
#define ONC_COMPONENT_PLACEMENT_H

#include "runtime/topology/nvml.h"

#include <hwloc.h>
#include <stdbool.h>

enum {
    ONC_NO_DEVICE = -1
};

/* Sets chosen[rank] to an index into `devices`. No GPU gets two ranks more than another; within
 * that, the closest pairs are made first. A rank with an empty cpuset gets ONC_NO_DEVICE. */
void onc_place_ranks(hwloc_topology_t topology, const onc_devices_t *devices,
                     const hwloc_cpuset_t *cpusets, int ranks, int *chosen);

/* Whether a value of CUDA_VISIBLE_DEVICES is a choice: NULL and the whole list in order are not. */
bool onc_list_is_a_choice(const char *visible, const onc_devices_t *devices);

#endif
