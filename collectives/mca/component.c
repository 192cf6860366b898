/* The component that Open MPI loads. With Sessions it may start and stop several times. */
#include "collectives/agree/peers.h"
#include "collectives/engine/progress.h"
#include "collectives/mca/module.h"
#include "collectives/ordered/ordered.h"
#include "compat/version.h"
#include "messages/messages.h"
#include "runtime/cuda/settings.h"
#include "runtime/runtime.h"
#include "runtime/util/abi.h"

ONC_EXPORT extern COMPAT_COLL_COMPONENT mca_coll_nccl_component;

static bool started;

/* Open MPI uses no tag between MPI_ANY_TAG and -7. */
enum {
    CHANNEL_TAG = -4
};

static void destruct(coll_module_t *module)
{
    channel_close(&module->channel);
}

static OBJ_CLASS_INSTANCE(coll_module_t, mca_coll_base_module_t, NULL, destruct);

/* The communicator's list of modules keeps the lower ones alive for as long as ours. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    coll_module_t *module = (coll_module_t *)base;
    lower_open(&module->lower, comm);
    /* Open MPI drops the hints that nobody has asked for while a communicator is made. */
    (void)assertion_is_made(comm);
    entries_install(module, comm->c_coll);
    coll_module_t *side = OMPI_COMM_IS_INTER(comm)
                              ? (coll_module_t *)compat_coll_find(comm->c_local_comm, "nccl")
                              : NULL;
    if (side != NULL) {
        side->within_intercomm = true;
    }
    return OMPI_SUCCESS;
}

/* Also without a GPU or a driver: other ranks may have one, and all must take part to agree. */
static mca_coll_base_module_t *module_query(ompi_communicator_t *comm, int *priority)
{
    coll_module_t *module = OBJ_NEW(coll_module_t);
    if (module == NULL) {
        return NULL;
    }
    channel_open(&module->channel, comm, CHANNEL_TAG);
    module->within_intercomm = module->knows_node = module->knows_plugins = false;
    module->super.coll_module_enable = enable;
    *priority = settings.priority;
    return &module->super;
}

static int register_component(void)
{
    if (!onc_abi_matches()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    parameters_register(&mca_coll_nccl_component.collm_version);
    onc_cuda_settings_register();
    observe_register(&mca_coll_nccl_component.collm_version);
    return OMPI_SUCCESS;
}

static int open_component(void)
{
    peers_publish();
    onc_messages_use_staging((staging_choice_t)settings.stage_messages);
    onc_messages_announce();
    return OMPI_SUCCESS;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    if (!started) {
        onc_runtime_start(&(onc_limits_t){.scratch_bytes = settings.scratch_size,
                                          .pinned_bytes = settings.pinned_limit});
        requests_start();
        observe_start();
        onc_messages_start();
        ordered_enabled = true;
        started = true;
    }
    return OMPI_SUCCESS;
}

static int stop(void)
{
    if (started) {
        ordered_enabled = false;
        onc_messages_stop();
        observe_stop();
        engine_stop();
        requests_stop();
        peers_stop();
        onc_runtime_stop();
        started = false;
    }
    return OMPI_SUCCESS;
}

COMPAT_COLL_COMPONENT mca_coll_nccl_component = {
    .collm_version =
        {
            COMPAT_COLL_VERSION,
            .mca_component_name = "nccl",
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  OMPI_RELEASE_VERSION),
            .mca_open_component = open_component,
            .mca_close_component = stop,
            .mca_register_component_params = register_component,
        },
    .collm_data = {.param_field = MCA_BASE_METADATA_PARAM_NONE},
    .collm_init_query = start,
    .collm_comm_query = module_query,
};
