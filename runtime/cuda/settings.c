#include "runtime/cuda/settings.h"

#include "runtime/util/parameters.h"

#include "opal_config.h"

#include "opal/mca/base/mca_base_var.h"

onc_cuda_settings_t onc_cuda_settings = {ONC_WAIT_FOR_LEGACY, true, true};

static const char *const waits[] = {"none", "legacy", "context", NULL};

static onc_parameter_t table[] = {
    {"wait_for", ONC_PARAMETER_CHOICE, &onc_cuda_settings.wait_for, "legacy", 2,
     "The earlier GPU work that collectives and messages on device memory wait for. none; "
     "legacy, the legacy default stream; or context, every stream of the buffer's context, which "
     "cannot be combined with stream capture",
     .choices = waits},
    {"hooks", ONC_PARAMETER_BOOL, &onc_cuda_settings.hooks, "true", 5,
     .help = "Watch the application's CUDA calls, to know when kernels may be loaded and memory "
             "unmapped. With false the driver is left untouched, and all data goes through the "
             "host or the PML"},
    {"ipc", ONC_PARAMETER_BOOL, &onc_cuda_settings.ipc, "true", 4,
     .help = "Use CUDA IPC for messages within a node. With false they go as between nodes"},
};

/* They go by the accelerator's name, also where Open MPI has no accelerators. */
void onc_cuda_settings_register(void)
{
    static const mca_base_component_t owner = {
        .mca_project_name = "opal", .mca_type_name = "accelerator", .mca_component_name = "cuda"};
    if (mca_base_var_find(NULL, owner.mca_type_name, owner.mca_component_name, table[0].name) < 0) {
        onc_parameters_register(&owner, table, sizeof table / sizeof *table);
    }
}
