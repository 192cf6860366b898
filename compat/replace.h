/*
 * MPI_Sendrecv_replace packs its buffer into host memory, and then sends that. This lets us keep a
 * copy elsewhere in its place. docs/compat.md lists what it touches.
 */
#ifndef ONC_COMPAT_REPLACE_H
#define ONC_COMPAT_REPLACE_H

#include "runtime/datatype/block.h"

/* With true, nothing is packed, and this thread's next send of `packed` must send the copy. */
typedef bool (*compat_replace_fn)(block_t block, const void *packed);

void compat_replace_attach(compat_replace_fn hook);

/* Our stand-ins for opal_convertor_pack pass their return address. True if it is done. */
bool compat_replace_packs(const void *caller, opal_convertor_t *convertor,
                          const struct iovec *pieces);

#endif
