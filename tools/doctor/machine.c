#include "tools/doctor/machine.h"

#include "runtime/cuda/driver.h"
#include "runtime/cuda/hooks.h"
#include "runtime/cuda/nccl_library.h"
#include "runtime/topology/numa.h"
#include "runtime/topology/nvml.h"
#include "runtime/util/abi.h"
#include "tools/doctor/facts.h"

#include <hwloc.h>
#include <mpi.h>
#include <string.h>

enum {
    TEXT_SIZE = 4096,
    BUS_ID_SIZE = 32
};

bool has_parameter(const char *name)
{
    int index;
    return MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS;
}

static bool read_text_parameter(const char *name, char value[TEXT_SIZE])
{
    int index, count;
    MPI_T_cvar_handle handle;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS)
        return false;
    bool read = count <= TEXT_SIZE && MPI_T_cvar_read(handle, value) == MPI_SUCCESS;
    MPI_T_cvar_handle_free(&handle);
    return read;
}

/* Open MPI's own accelerator has the same name, but not this parameter. */
bool has_accelerator(void)
{
    return has_parameter("accelerator_cuda_select_device");
}

bool describe_open_mpi(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    fact("open_mpi\t%s\t%d", version, onc_abi_matches());

    bool collectives = has_parameter("coll_nccl_priority");
    fact("plugins\t%d\t%d", collectives, has_accelerator());
    return collectives;
}

/* -1 where the driver does not know. */
static int attribute(CUdevice_attribute which, int device)
{
    int value;
    return onc_cuda.cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : -1;
}

static int uses_mps(int device)
{
#if CUDA_VERSION >= 12040
    return attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device);
#else
    (void)device;
    return -1;
#endif
}

static void describe_gpu(int device, int devices)
{
    char name[256] = "", bus_id[BUS_ID_SIZE] = "";
    onc_cuda.cuDeviceGetName(name, sizeof name, device);
    onc_cuda.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, device);
    int mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device);
    fact("gpu\t%d\t%s\t%s\t%d.%d\t%d\t%d", device, name, bus_id,
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
         mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS, uses_mps(device));

    for (int peer = device + 1; peer < devices; peer++) {
        int possible = 0;
        onc_cuda.cuDeviceCanAccessPeer(&possible, device, peer);
        fact("peer\t%d\t%d\t%d", device, peer, possible);
    }
}

static void describe_permitted_gpus(void)
{
    onc_devices_t devices;
    onc_list_devices(&devices);
    for (int i = 0; i < devices.count; i++)
        if (*devices.list[i].bus_id)
            fact("may_open\t%s", devices.list[i].bus_id);
}

int describe_gpus(void)
{
    if (!onc_driver_load()) {
        fact("no_driver\t%s", onc_driver_problem());
        return 0;
    }
    int version = 0, devices = 0;
    onc_cuda.cuDriverGetVersion(&version);
    fact("driver\t%d\t%d", version, CUDA_VERSION);
    if (onc_hooks_problem())
        fact("no_hooks\t%s", onc_hooks_problem());
    CUresult result = onc_cuda.cuInit(0);
    if (result == CUDA_SUCCESS)
        result = onc_cuda.cuDeviceGetCount(&devices);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NO_DEVICE)
        fact("driver_error\t%s", onc_cuda_error_name(result));
    for (int device = 0; device < devices; device++)
        describe_gpu(device, devices);
    describe_permitted_gpus();
    return devices;
}

void describe_nccl(void)
{
    char library[TEXT_SIZE] = "";
    int version = 0;
    if (!read_text_parameter("coll_nccl_library", library))
        return;
    const char *problem = onc_nccl_load(library);
    if (!problem) {
        onc_nccl.ncclGetVersion(&version);
        fact("nccl\t%d\t%s", version, library);
    } else {
        fact("no_nccl\t%s", problem);
    }
}

static void describe_binding(hwloc_topology_t topology)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc(), cores = hwloc_bitmap_alloc();
    hwloc_bitmap_t nodes = hwloc_bitmap_alloc();
    if (cpus && cores && nodes && hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0) {
        hwloc_obj_t core = NULL;
        while ((core = hwloc_get_next_obj_covering_cpuset_by_type(topology, cpus, HWLOC_OBJ_CORE,
                                                                  core)))
            hwloc_bitmap_set(cores, core->logical_index);
        hwloc_cpuset_to_nodeset(topology, cpus, nodes);
        char core_list[TEXT_SIZE], node_list[TEXT_SIZE];
        hwloc_bitmap_list_snprintf(core_list, sizeof core_list, cores);
        hwloc_bitmap_list_snprintf(node_list, sizeof node_list, nodes);
        fact("binding\t%s\t%s", core_list, node_list);
    }
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(cores);
    hwloc_bitmap_free(nodes);
}

void describe_placement(int device)
{
    hwloc_topology_t topology = onc_topology();
    if (topology)
        describe_binding(topology);
    if (device < 0)
        return;
    char bus_id[BUS_ID_SIZE] = "", node_list[TEXT_SIZE] = "";
    onc_cuda.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, device);
    if (topology)
        hwloc_bitmap_list_snprintf(node_list, sizeof node_list,
                                   onc_pci_locality(topology, bus_id)->nodeset);
    fact("uses\t%d\t%s\t%s", device, bus_id, node_list);
}
