/* Calls with one of the bfloat16 ops that libompi_nccl_stream makes. */
#ifndef ONC_MCA_BFLOAT16_H
#define ONC_MCA_BFLOAT16_H

#include "collectives/mca/module.h"

/* For a reduction by a user's op or type. Sets `widens`, and returns an MPI error code. */
int bfloat16_admit(coll_module_t *module, call_t *call);

#endif
