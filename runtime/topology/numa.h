/* Where GPUs sit among the node's cores and memory. */
#ifndef ONC_RUNTIME_TOPOLOGY_NUMA_H
#define ONC_RUNTIME_TOPOLOGY_NUMA_H

#include "runtime/util/export.h"

#include <stddef.h>

struct hwloc_topology;
struct hwloc_obj;

/* The whole node with its PCI devices, whatever cgroups allow. Loaded once; NULL on failure. */
ONC_EXPORT struct hwloc_topology *onc_topology(void);

/* The part of the node that a PCI device is attached to; the whole node if hwloc cannot tell. */
ONC_EXPORT struct hwloc_obj *onc_pci_locality(struct hwloc_topology *topology, const char *bus_id);

/* Asks that untouched, page-aligned memory come from the GPU's NUMA node. Best effort. */
ONC_EXPORT void onc_place_near_gpu(int device, void *pages, size_t bytes);

#endif
