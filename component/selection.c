#include "component/selection.h"

#include "component/node.h"
#include "component/placement.h"
#include "component/report.h"
#include "runtime/topology/numa.h"
#include "runtime/topology/nvml.h"

#include <stdlib.h>

static const char visible_devices[] = "CUDA_VISIBLE_DEVICES";

/* NULL if this rank is to be given one of `devices`. */
static const char *reason_to_leave_alone(const onc_rendezvous_t *rendezvous, onc_devices_t *devices)
{
    int count = 0;
    if (ONC_CUDA(cuDeviceGetCount, &count) != CUDA_ERROR_NOT_INITIALIZED) {
        return "CUDA has already started";
    }
    const char *problem = onc_list_devices(devices);
    if (problem == NULL && onc_topology() == NULL) {
        problem = "hwloc cannot read the node's topology";
    }
    if (onc_list_is_a_choice(getenv(visible_devices), devices)) {
        return "CUDA_VISIBLE_DEVICES is set";
    }
    if (problem != NULL && rendezvous->rank == 0) {
        onc_help(onc_accelerator_topics(), "no devices", onc_hostname(), problem);
    }
    return problem == NULL && devices->count == 0 ? "there is no GPU" : problem;
}

/* The ranks tell each other, because only some launchers say where they bound them. */
static char **exchange_bindings(const onc_rendezvous_t *rendezvous)
{
    hwloc_cpuset_t cpuset = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(onc_topology(), cpuset, HWLOC_CPUBIND_THREAD) != 0) {
        hwloc_bitmap_fill(cpuset);
    }
    char *binding = NULL;
    bool answered = hwloc_bitmap_list_asprintf(&binding, cpuset) >= 0 &&
                    onc_rendezvous_answer(rendezvous, binding);
    free(binding);
    hwloc_bitmap_free(cpuset);
    return answered ? onc_rendezvous_collect(rendezvous) : NULL;
}

static int choose_device(const onc_rendezvous_t *rendezvous, const onc_devices_t *devices)
{
    char **bindings = exchange_bindings(rendezvous);
    if (bindings == NULL) {
        ONC_NOTE("local rank %d: some rank did not say where it is bound", rendezvous->rank);
        return rendezvous->rank % devices->count;
    }
    hwloc_cpuset_t cpusets[rendezvous->ranks];
    int chosen[rendezvous->ranks];
    for (int rank = 0; rank < rendezvous->ranks; rank++) {
        cpusets[rank] = hwloc_bitmap_alloc();
        hwloc_bitmap_list_sscanf(cpusets[rank], bindings[rank]);
    }
    onc_place_ranks(onc_topology(), devices, cpusets, rendezvous->ranks, chosen);
    for (int rank = 0; rank < rendezvous->ranks; rank++) {
        hwloc_bitmap_free(cpusets[rank]);
    }
    onc_rendezvous_free(rendezvous, bindings);
    return chosen[rendezvous->rank] != ONC_NO_DEVICE ? chosen[rendezvous->rank] : 0;
}

void onc_select_device(void)
{
    onc_rendezvous_t rendezvous = onc_node_rendezvous("devices");
    onc_devices_t devices;
    const char *reason = reason_to_leave_alone(&rendezvous, &devices);
    if (reason != NULL) {
        onc_rendezvous_answer(&rendezvous, "");
        ONC_NOTE("local rank %d is not given a GPU: %s", rendezvous.rank, reason);
        return;
    }
    int device = choose_device(&rendezvous, &devices);
    /* By UUID, since CUDA numbers devices by speed and containers renumber them. */
    setenv(visible_devices, devices.list[device].uuid, 1);
    ONC_NOTE("local rank %d is given %s at %s", rendezvous.rank, devices.list[device].uuid,
             devices.list[device].bus_id);
}
