/* The component that Open MPI loads. It makes each window with the next one, and stands before it.
 */
#include "compat/abi.h"
#include "compat/modex.h"
#include "compat/ulfm.h"
#include "onesided/entries.h"
#include "onesided/epochs.h"
#include "onesided/observing.h"
#include "onesided/server.h"
#include "runtime/cuda/settings.h"
#include "runtime/runtime.h"
#include "runtime/util/parameters.h"

enum {
    PRIORITY = 1000 /* above all of Open MPI's own but osc/monitoring */
};

/* Raise the number with any change to what ranks tell each other. */
static const char key[] = "ompi-nccl.windows.1";

ONC_EXPORT extern ompi_osc_base_component_t mca_osc_cuda_component;

static bool enabled, started;

static onc_parameter_t parameters[] = {
    {"windows", ONC_PARAMETER_BOOL, &enabled, "true", 4,
     .help = "Accept device memory in one-sided calls, as a window or as an origin buffer. With "
             "false, Open MPI's own components get every window untouched"}};

static int register_component(void)
{
    if (!onc_abi_matches()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    onc_parameters_register(&mca_osc_cuda_component.osc_version, parameters, 1);
    onc_cuda_settings_register();
    observe_register(&mca_osc_cuda_component.osc_version);
    return OMPI_SUCCESS;
}

static int open_component(void)
{
    if (enabled) {
        bool has_driver = onc_driver_load();
        compat_modex_publish(key, &has_driver, sizeof has_driver);
    }
    return OMPI_SUCCESS;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    if (!enabled || compat_ulfm_is_on()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    onc_runtime_start(NULL);
    started = true;
    return OMPI_SUCCESS;
}

/* Open MPI has freed the windows that were left. */
static int stop(void)
{
    if (started) {
        compat_osc_restore();
        progress_stop();
        windows_stop();
        observe_stop();
        onc_runtime_stop();
        started = false;
    }
    return OMPI_SUCCESS;
}

/* All ranks find the same: whether each has this component, and some has a driver. */
static bool is_wanted(ompi_communicator_t *comm)
{
    bool any_driver = onc_driver_load();
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        bool has_driver = false;
        if (rank != ompi_comm_rank(comm) &&
            !compat_modex_look_up(key, ompi_group_get_proc_name(comm->c_local_group, rank),
                                  &has_driver, sizeof has_driver)) {
            return false;
        }
        any_driver |= has_driver;
    }
    return any_driver;
}

static int query(ompi_win_t *win, void **base, size_t bytes, compat_unit_t unit,
                 ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    (void)win, (void)base, (void)bytes, (void)unit, (void)info, (void)flavor;
    return !compat_osc_is_monitored() && is_wanted(comm) ? PRIORITY : -1;
}

static int make_window(ompi_win_t *win, void **base, size_t bytes, compat_unit_t unit,
                       ompi_communicator_t *comm, opal_info_t *info, int flavor, int *model)
{
    const ompi_osc_base_component_t *lower =
        compat_osc_lower(&mca_osc_cuda_component, win, comm, flavor);
    if (lower == NULL) {
        return OMPI_ERR_NOT_SUPPORTED;
    }
    onc_pointer_t unused;
    exposure_t own;
    memset(&own, 0, sizeof own); /* its padding is sent too */
    own.bytes = bytes;
    own.unit = unit;
    own.on_device = flavor == MPI_WIN_FLAVOR_CREATE && bytes > 0 &&
                    onc_pointer_on_device(*base, &unused) &&
                    !compat_osc_takes(lower, win, comm, *base, bytes);
    void *none = NULL;
    if (own.on_device) {
        own.base = (uintptr_t)*base;
        await_application(*base);
    }
    int error = lower->osc_select(win, own.on_device ? &none : base, own.on_device ? 0 : bytes,
                                  unit, comm, info, flavor, model);
    window_t *window = error == OMPI_SUCCESS ? window_open(win, comm, &own, &error) : NULL;
    if (window == NULL) {
        return error;
    }
    window->component = lower;
    window->lower_takes_origins = compat_osc_takes_origins(lower);
    entries_install(win->w_osc_module);
    epochs_install(win->w_osc_module);
    if (window->regions != NULL) {
        server_start(window);
        compat_osc_progress_while_waiting(lower);
        progress_needed();
    }
    return OMPI_SUCCESS;
}

ompi_osc_base_component_t mca_osc_cuda_component = {
    .osc_version = {COMPAT_OSC_VERSION, .mca_component_name = "cuda",
                    MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                          OMPI_RELEASE_VERSION),
                    .mca_open_component = open_component,
                    .mca_register_component_params = register_component},
    .osc_init = start,
    .osc_query = query,
    .osc_select = make_window,
    .osc_finalize = stop,
};
