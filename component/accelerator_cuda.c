/* The component: stands in for Open MPI's own CUDA accelerator, whose name it must have. */
#include "compat/transports.h"
#include "component/entries.h"
#include "messages/messages.h"
#include "runtime/cuda/settings.h"
#include "runtime/observe/sends.h"
#include "runtime/util/abi.h"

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

static int register_parameters(void)
{
    if (!onc_abi_matches()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    onc_accelerator_settings_register(&mca_accelerator_cuda_component.base_version);
    onc_sends_register(&mca_accelerator_cuda_component.base_version);
    onc_cuda_settings_register();
    return OPAL_SUCCESS;
}

static int wait_for_default_stream(int device)
{
    onc_gpu_t *gpu = NULL;
    return onc_gpu_numbered(device, &gpu) == CUDA_SUCCESS ? onc_wait_for_application(gpu)
                                                          : OPAL_SUCCESS;
}

static opal_accelerator_base_module_t *start(void)
{
    if (!onc_driver_load()) {
        ONC_NOTE("the accelerator stays off: %s", onc_driver_problem());
        return NULL;
    }
    onc_gpus_retain();
    onc_messages_use_accelerator();
    if (onc_accelerator_settings.select_device == ONC_SELECT_NEAREST) {
        compat_before_transports_start(onc_select_device);
    }
    return compat_accelerator(&module, wait_for_default_stream);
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
