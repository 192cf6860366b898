/* Our coll module: one for each communicator. */
#ifndef ONC_MCA_MODULE_H
#define ONC_MCA_MODULE_H

#include "collectives/mca/lower.h"
#include "collectives/observe/observe.h"
#include "collectives/plan/channel.h"

typedef struct {
    mca_coll_base_module_t super;
    mca_coll_base_comm_coll_t lower;
    channel_t channel;
} module_t;

mca_coll_base_module_t *module_query(ompi_communicator_t *comm, int *priority);

/* Every entry point ends here. `request` is NULL for a blocking call. */
int module_dispatch(mca_coll_base_module_t *base, call_t *call, ompi_request_t **request);

/* Whether a call that never agrees may go to the modules below with no further ado. */
static inline bool module_is_bystander(const module_t *module)
{
    return !observing && !opal_using_threads() && channel_is_idle(&module->channel) &&
           !module->channel.active && !onc_driver_started();
}

/* entries.c */
void entries_install(mca_coll_base_module_t *module, mca_coll_base_comm_coll_t *table);

#endif
