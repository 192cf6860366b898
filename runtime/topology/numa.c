#include "runtime/topology/numa.h"

#include "runtime/cuda/driver.h"

#include <hwloc.h>
#include <pthread.h>

/* We load our own. Open MPI's may come from its private hwloc, and ends with each session. */
static hwloc_topology_t node;

static void load_node(void)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) {
        return;
    }
    /* Operating-system devices stay filtered out: finding them would start CUDA. */
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                   HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(topology) == 0) {
        node = topology;
    } else {
        hwloc_topology_destroy(topology);
    }
}

hwloc_topology_t onc_topology(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_node);
    return node;
}

hwloc_obj_t onc_pci_locality(hwloc_topology_t topology, const char *bus_id)
{
    hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology, bus_id);
    return device ? hwloc_get_non_io_ancestor_obj(topology, device) : hwloc_get_root_obj(topology);
}

void onc_place_near_gpu(int device, void *pages, size_t bytes)
{
    char bus_id[32];
    if (ONC_CUDA(cuDeviceGetPCIBusId, bus_id, sizeof bus_id, device) != CUDA_SUCCESS ||
        onc_topology() == NULL) {
        return;
    }
    hwloc_obj_t locality = onc_pci_locality(node, bus_id);
    /* Without HWLOC_MEMBIND_STRICT this is a preference, so a full node is not fatal. */
    if (locality != hwloc_get_root_obj(node)) {
        hwloc_set_area_membind(node, pages, bytes, locality->nodeset, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET);
    }
}
