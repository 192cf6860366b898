/* The component that Open MPI loads. With Sessions it may start and stop several times. */
#include "collectives/core/compat.h"
#include "collectives/core/packing.h"
#include "collectives/mca/module.h"
#include "collectives/mca/parameters.h"
#include "collectives/mca/request.h"
#include "collectives/plan/engine.h"
#include "collectives/shared/shared.h"
#include "common/abi.h"

#include "ompi/proc/proc.h"

ONC_EXPORT extern COMPAT_COLL_COMPONENT mca_coll_nccl_component;

static bool started;

static int register_component(void)
{
    if (!onc_abi_matches()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    parameters_register(&mca_coll_nccl_component.collm_version);
    observe_register(&mca_coll_nccl_component.collm_version);
    return OMPI_SUCCESS;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    if (!started) {
        onc_driver_load();
        onc_gpus_retain();
        requests_start();
        shared_start();
        observe_start((int)OMPI_PROC_MY_NAME->vpid);
        started = true;
    }
    return OMPI_SUCCESS;
}

static int stop(void)
{
    if (started) {
        observe_stop();
        engine_stop();
        requests_stop();
        nccl_comms_stop();
        shared_stop();
        packing_stop();
        pinned_stop();
        onc_gpus_release();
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
            .mca_close_component = stop,
            .mca_register_component_params = register_component,
        },
    .collm_data = {.param_field = MCA_BASE_METADATA_PARAM_NONE},
    .collm_init_query = start,
    .collm_comm_query = module_query,
};
