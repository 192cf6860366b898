/* MPI cannot name an op. Open MPI keeps a name for each, which it only prints. */
#ifndef ONC_COMPAT_OP_H
#define ONC_COMPAT_OP_H

#include "ompi_config.h"

#include "ompi/op/op.h"

#include <stdio.h>

static inline void compat_op_set_name(ompi_op_t *op, const char *name)
{
    (void)snprintf(op->o_name, sizeof op->o_name, "%s", name);
}

#endif
