/* The component that Open MPI loads. It makes each window with the next one, and stands before it.
 */
#include "compat/modex.h"
#include "compat/ulfm.h"
#include "messages/messages.h"
#include "onesided/access.h"
#include "onesided/calls.h"
#include "onesided/server.h"
#include "runtime/cuda/settings.h"
#include "runtime/runtime.h"
#include "runtime/util/abi.h"

enum {
    PRIORITY = 1000 /* above all of Open MPI's own but osc/monitoring */
};

/* Raise the number with any change to what ranks tell each other. */
static compat_modex_t modex = {.key = "ompi-nccl.windows.2", .bytes = sizeof(bool)};

ONC_EXPORT extern ompi_osc_base_component_t mca_osc_cuda_component;

static bool started;

static int register_component(void)
{
    if (!onc_abi_matches()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    onc_cuda_settings_register();
    observe_register(&mca_osc_cuda_component.osc_version);
    return OMPI_SUCCESS;
}

static int open_component(void)
{
    bool has_driver = onc_driver_load();
    compat_modex_publish(&modex, &has_driver);
    onc_messages_announce();
    return OMPI_SUCCESS;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    onc_messages_start();
    if (compat_ulfm_is_on()) {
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
        windows_stop();
        observe_stop();
        compat_modex_forget(&modex);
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
        if (rank == ompi_comm_rank(comm)) {
            continue;
        }
        const bool *has_driver =
            compat_modex_look_up(&modex, ompi_group_get_proc_name(comm->c_local_group, rank));
        if (has_driver == NULL) {
            return false;
        }
        any_driver |= *has_driver;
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
    exposure_t own;
    memset(&own, 0, sizeof own); /* its padding is sent too */
    own.bytes = bytes;
    own.unit = unit;
    bool on_device =
        flavor == MPI_WIN_FLAVOR_CREATE && bytes > 0 && onc_pointer_on_device(*base, NULL);
    own.on_device = on_device && !compat_osc_takes(lower, win, comm, *base, bytes);
    own.base = own.on_device ? (uintptr_t)*base : 0;
    /* The other ranks go on, so the first synchronisation returns such an error. */
    int late_error = on_device ? await_application(*base) : MPI_SUCCESS;

    int error = MPI_SUCCESS;
    void *none = NULL;
    onc_set_making_window(true);
    window_t *window = window_open(win, comm, &own, &error);
    if (window != NULL) {
        error = lower->osc_select(
            win, own.on_device ? &none : base, own.on_device ? 0 : bytes, unit, comm, info,
            compat_osc_shares_memory(lower) ? MPI_WIN_FLAVOR_SHARED : flavor, model);
    }
    onc_set_making_window(false);
    if (window == NULL) {
        return error;
    }
    if (error != OMPI_SUCCESS) {
        window_close(window);
        return error;
    }
    if (on_device && !own.on_device && !window_leave_below(window, *base, bytes)) {
        late_error = MPI_ERR_NO_MEM;
    }
    window->error = late_error;
    window->lower = *win->w_osc_module;
    window->component = lower;
    window->lower_takes_origins = compat_osc_takes_origins(lower);
    window->shares_memory = compat_osc_shares_memory(lower);
    entries_install(win->w_osc_module);
    epochs_install(win->w_osc_module);
    if (window->regions != NULL) {
        server_start(window);
        compat_osc_progress_while_waiting(lower);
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
