/* MPI_Pack and MPI_Unpack of device memory, for an Open MPI that has no accelerator. */
#ifndef ONC_MESSAGES_STAGING_PACKING_H
#define ONC_MESSAGES_STAGING_PACKING_H

#include "runtime/datatype/packing.h"

/* False if neither side is on a device. */
bool staged_packing(block_t block, void *packed, direction_t direction);

#endif
