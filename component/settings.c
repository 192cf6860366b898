#include "component/settings.h"

#include "runtime/util/parameters.h"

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
};

void onc_accelerator_settings_register(const void *component)
{
    onc_parameters_register(component, parameters, sizeof parameters / sizeof *parameters);
}
