/* The component: stands in for Open MPI's own CUDA accelerator, whose name it must have. */
#include "component/entries.h"

#include "common/abi.h"
#include "common/parameters.h"

#include "opal/util/proc.h"

#include <stdio.h>

onc_accelerator_settings_t onc_accelerator_settings;

static const char *const selections[] = {"none", "nearest", NULL};

static onc_parameter_t parameters[] = {
    {"verbose", ONC_PARAMETER_INT, &onc_accelerator_settings.verbose, "0", 3,
     "1 prints the choices made at start-up and the failures that were worked around", .least = 0,
     .most = 100},
    {"select_device", ONC_PARAMETER_CHOICE, &onc_accelerator_settings.select_device, "none", 2,
     "none, or nearest: give each rank the GPU nearest its cores, spreading a node's ranks "
     "evenly. A rank that has started CUDA, or whose CUDA_VISIBLE_DEVICES picks among the GPUs, "
     "is left alone",
     .choices = selections},
    {"ipc", ONC_PARAMETER_BOOL, &onc_accelerator_settings.ipc, "true", 4,
     .help = "Let btl/smcuda carry a node's messages if all its ranks have a CUDA context at "
             "MPI_Init. It copies device buffers directly, but is slower for host buffers"},
    {"ipc_without_context", ONC_PARAMETER_BOOL, &onc_accelerator_settings.ipc_without_context,
     "false", 4, .help = "Use btl/smcuda also in a program that starts CUDA after MPI_Init"},
    {"startup_wait", ONC_PARAMETER_INT, &onc_accelerator_settings.startup_wait, "30", 6,
     "Seconds that MPI_Init waits for the node's other ranks before it does without btl/smcuda, "
     "or selects devices without knowing their cores",
     .least = 0, .most = 86400},
};

static opal_accelerator_base_module_t module = {
    .check_addr = onc_check_addr,
    .create_stream = onc_create_stream,
    .create_event = onc_create_event,
    .record_event = onc_record_event,
    .query_event = onc_query_event,
    .mem_copy_async = onc_mem_copy_async,
    .mem_copy = onc_mem_copy,
    .mem_move = onc_mem_move,
    .mem_alloc = onc_mem_alloc,
    .mem_release = onc_mem_release,
    .get_address_range = onc_get_address_range,
    .host_register = onc_host_register,
    .host_unregister = onc_host_unregister,
    .get_device = onc_get_device,
    .get_device_pci_attr = onc_get_device_pci_attr,
    .device_can_access_peer = onc_device_can_access_peer,
    .get_buffer_id = onc_get_buffer_id,
};

ONC_EXPORT extern opal_accelerator_base_component_t mca_accelerator_cuda_component;

static int sessions_started;

onc_roll_call_t onc_node_roll_call(const char *name)
{
    /* Open MPI credits a process that was started without mpirun with one peer. */
    uint32_t ranks = opal_process_info.num_procs > 1 ? opal_process_info.num_local_peers + 1 : 1;
    onc_roll_call_t call = {.rank = opal_process_info.my_local_rank,
                            .ranks = (int)ranks,
                            .patience_ms = 1000 * onc_accelerator_settings.startup_wait};
    if (opal_process_info.job_session_dir != NULL) {
        (void)snprintf(call.path, sizeof call.path, "%s/ompi-nccl-%s.%s.%d",
                       opal_process_info.job_session_dir, name, onc_hostname(), sessions_started);
    }
    return call;
}

static int register_parameters(void)
{
    if (!onc_abi_matches()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    onc_parameters_register(&mca_accelerator_cuda_component.base_version, parameters,
                            sizeof parameters / sizeof *parameters);
    return OPAL_SUCCESS;
}

static opal_accelerator_base_module_t *start(void)
{
    if (!onc_driver_load()) {
        ONC_NOTE("the accelerator stays off: %s", onc_driver_problem());
        return NULL;
    }
    sessions_started++;
    onc_gpus_retain();
    if (onc_accelerator_settings.select_device == ONC_SELECT_NEAREST) {
        onc_select_device_soon();
    }
    return &module;
}

static void finish(opal_accelerator_base_module_t *always_null)
{
    (void)always_null;
    onc_host_unregister_all();
    onc_gpus_release();
}

opal_accelerator_base_component_t mca_accelerator_cuda_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "cuda",
                     MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
                                           OPAL_RELEASE_VERSION),
                     .mca_register_component_params = register_parameters},
    .accelerator_init = start,
    .accelerator_finalize = finish,
};
