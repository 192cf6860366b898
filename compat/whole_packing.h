/*
 * Lets us do what MPI_Pack, MPI_Unpack and MPI_Sendrecv_replace ask of OPAL, where that knows no
 * device memory at all. docs/compat.md lists what this touches.
 */
#ifndef ONC_COMPAT_WHOLE_PACKING_H
#define ONC_COMPAT_WHOLE_PACKING_H

#include "runtime/datatype/packing.h"

/* With false, Open MPI does it. */
typedef bool (*compat_move_whole_fn)(block_t block, void *packed, direction_t direction);

/* NULL puts OPAL's functions back. */
void compat_whole_packing_attach(compat_move_whole_fn hook);

#endif
