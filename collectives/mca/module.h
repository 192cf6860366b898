/* Our coll module: one for each communicator. */
#ifndef ONC_MCA_MODULE_H
#define ONC_MCA_MODULE_H

#include "collectives/agree/channel.h"
#include "collectives/call/observing.h"
#include "collectives/engine/operation.h"
#include "collectives/mca/lower.h"

typedef struct {
    mca_coll_base_module_t super;
    lower_t lower;
    channel_t channel;
    bool within_intercomm;               /* see call_t */
    bool knows_node, may_share_gpu;      /* found by the first neighbourhood collective */
    bool knows_plugins, all_have_plugin; /* found by the first reduction of bfloat16 */
} coll_module_t;

/* Every entry point ends here. `request` is NULL for a blocking call. */
int module_dispatch(mca_coll_base_module_t *base, call_t *call, ompi_request_t **request);

/* entries.c */
void entries_install(coll_module_t *module, mca_coll_base_comm_coll_t *table);

/* request.c. A nonblocking request is started too. Returns an MPI error code. */
int request_make(coll_module_t *module, const call_t *call, const buffers_t *buffers,
                 ompi_request_t **handle);

void requests_start(void);
void requests_stop(void);

/* parameters.c. Fills `settings`; `component` is an mca_base_component_t. */
void parameters_register(const void *component);

#endif
