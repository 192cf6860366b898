/* Gives each rank the GPU nearest its cores, under accelerator_cuda_select_device=nearest. */
#include "component/entries.h"

#include "component/placement.h"
#include "component/rendezvous.h"
#include "runtime/topology/numa.h"
#include "runtime/topology/nvml.h"

#include "opal/util/proc.h"

#include <stdlib.h>

enum {
    /* For a rank that lacks the plug-in or the parameter. GPUs are then dealt out in rank order. */
    RENDEZVOUS_TIMEOUT_MS = 30000
};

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

/* In the job's session folder, with a new file for each MPI session. */
static onc_rendezvous_t next_rendezvous(void)
{
    static int sessions;
    /* Open MPI wrongly reports one local peer for a process that was started without mpirun. */
    uint32_t ranks = opal_process_info.num_procs > 1 ? opal_process_info.num_local_peers + 1 : 1;
    onc_rendezvous_t rendezvous = {.rank = opal_process_info.my_local_rank,
                                   .ranks = (int)ranks,
                                   .timeout_ms = RENDEZVOUS_TIMEOUT_MS};
    if (opal_process_info.job_session_dir != NULL) {
        (void)snprintf(rendezvous.path, sizeof rendezvous.path, "%s/ompi-nccl-devices.%s.%d",
                       opal_process_info.job_session_dir, onc_hostname(), ++sessions);
    }
    return rendezvous;
}

/* A rank that is left alone gives NULL. It still takes part, so that the others need not wait. */
static int choose_device(const onc_rendezvous_t *rendezvous, const onc_devices_t *devices)
{
    int own = rendezvous->rank;
    if (own >= rendezvous->ranks) {
        return ONC_NO_DEVICE;
    }
    hwloc_cpuset_t cpusets[rendezvous->ranks];
    int chosen[rendezvous->ranks];
    for (int rank = 0; rank < rendezvous->ranks; rank++) {
        cpusets[rank] = hwloc_bitmap_alloc();
    }
    if (devices != NULL &&
        hwloc_get_cpubind(onc_topology(), cpusets[own], HWLOC_CPUBIND_THREAD) != 0) {
        hwloc_bitmap_fill(cpusets[own]);
    }
    chosen[own] = ONC_NO_DEVICE;
    if (onc_exchange_cpusets(rendezvous, cpusets)) {
        onc_place_ranks(onc_topology(), devices, cpusets, rendezvous->ranks, chosen);
    }
    for (int rank = 0; rank < rendezvous->ranks; rank++) {
        hwloc_bitmap_free(cpusets[rank]);
    }
    return chosen[own];
}

void onc_select_device(void)
{
    onc_rendezvous_t rendezvous = next_rendezvous();
    onc_devices_t devices;
    const char *reason = reason_to_leave_alone(&rendezvous, &devices);
    int device = choose_device(&rendezvous, reason == NULL ? &devices : NULL);
    if (reason != NULL) {
        ONC_NOTE("local rank %d is not given a GPU: %s", rendezvous.rank, reason);
        return;
    }
    if (device == ONC_NO_DEVICE) {
        ONC_NOTE("local rank %d: some rank did not say where it is bound", rendezvous.rank);
        device = rendezvous.rank % devices.count;
    }
    /* By UUID, since CUDA numbers devices by speed and containers renumber them. */
    setenv(visible_devices, devices.list[device].uuid, 1);
    ONC_NOTE("local rank %d is given %s at %s", rendezvous.rank, devices.list[device].uuid,
             devices.list[device].bus_id);
}
