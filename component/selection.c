/* accelerator_cuda_select_device=nearest: narrows CUDA_VISIBLE_DEVICES before CUDA reads it. */
#include "component/entries.h"
#include "component/nvml.h"

#include "common/numa.h"

#include "opal/mca/rcache/base/base.h"

#include <stdlib.h>

static const char visible_devices[] = "CUDA_VISIBLE_DEVICES";

/* NULL if this rank is to be given one of `devices`. */
static const char *reason_to_leave_alone(const onc_roll_call_t *call, onc_devices_t *devices)
{
    int count = 0;
    if (onc_cuda.cuDeviceGetCount(&count) != CUDA_ERROR_NOT_INITIALIZED) {
        return "CUDA has already started";
    }
    const char *problem = onc_list_devices(devices);
    if (problem == NULL && onc_topology() == NULL) {
        problem = "hwloc cannot read the node's topology";
    }
    if (onc_list_is_a_choice(getenv(visible_devices), devices)) {
        return "CUDA_VISIBLE_DEVICES is set";
    }
    if (problem != NULL && call->rank == 0) {
        onc_help(onc_accelerator_topics(), "no devices", onc_hostname(), problem);
    }
    return problem == NULL && devices->count == 0 ? "there is no GPU" : problem;
}

/* From the ranks themselves: only some launchers say where they bound them. */
static char **exchange_bindings(const onc_roll_call_t *call)
{
    hwloc_cpuset_t cpuset = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(onc_topology(), cpuset, HWLOC_CPUBIND_THREAD) != 0) {
        hwloc_bitmap_fill(cpuset);
    }
    char *binding = NULL;
    bool answered =
        hwloc_bitmap_list_asprintf(&binding, cpuset) >= 0 && onc_roll_call_answer(call, binding);
    free(binding);
    hwloc_bitmap_free(cpuset);
    return answered ? onc_roll_call_collect(call) : NULL;
}

static int choose_device(const onc_roll_call_t *call, const onc_devices_t *devices)
{
    char **bindings = exchange_bindings(call);
    if (bindings == NULL) {
        ONC_NOTE("local rank %d: some rank did not say where it is bound", call->rank);
        return call->rank % devices->count;
    }
    hwloc_cpuset_t cpusets[call->ranks];
    int chosen[call->ranks];
    for (int rank = 0; rank < call->ranks; rank++) {
        cpusets[rank] = hwloc_bitmap_alloc();
        hwloc_bitmap_list_sscanf(cpusets[rank], bindings[rank]);
    }
    onc_place_ranks(onc_topology(), devices, cpusets, call->ranks, chosen);
    for (int rank = 0; rank < call->ranks; rank++) {
        hwloc_bitmap_free(cpusets[rank]);
    }
    onc_roll_call_free(call, bindings);
    return chosen[call->rank] != ONC_NO_DEVICE ? chosen[call->rank] : 0;
}

static void select_device(void)
{
    onc_roll_call_t call = onc_node_roll_call("devices");
    onc_devices_t devices;
    const char *reason = reason_to_leave_alone(&call, &devices);
    if (reason != NULL) {
        onc_roll_call_answer(&call, "");
        ONC_NOTE("local rank %d is not given a GPU: %s", call.rank, reason);
        return;
    }
    int device = choose_device(&call, &devices);
    /* By UUID, since CUDA numbers devices by speed and containers renumber them. */
    setenv(visible_devices, devices.list[device].uuid, 1);
    ONC_NOTE("local rank %d is given %s at %s", call.rank, devices.list[device].uuid,
             devices.list[device].bus_id);
}

static mca_base_framework_open_fn_t open_rcache;

static int select_then_open_rcache(mca_base_open_flag_t flags)
{
    opal_rcache_base_framework.framework_open = open_rcache;
    select_device();
    return open_rcache(flags);
}

/* The accelerator starts before a rank knows its place on the node. Open MPI opens the rcache
 * framework after that, for sessions too, and before any transport can start CUDA. */
void onc_select_device_soon(void)
{
    if (opal_rcache_base_framework.framework_open != select_then_open_rcache) {
        open_rcache = opal_rcache_base_framework.framework_open;
        opal_rcache_base_framework.framework_open = select_then_open_rcache;
    }
}
