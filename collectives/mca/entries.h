/* The functions that Open MPI calls. */
#ifndef ONC_MCA_ENTRIES_H
#define ONC_MCA_ENTRIES_H

#include "collectives/mca/module.h"

void entries_install(coll_module_t *module, mca_coll_base_comm_coll_t *table);

#endif
