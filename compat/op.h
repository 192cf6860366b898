/* What MPI's interface does not offer of an op. */
#ifndef ONC_COMPAT_OP_H
#define ONC_COMPAT_OP_H

#include "ompi_config.h"

#include "ompi/mca/op/base/functions.h"
#include "ompi/op/op.h"

#include <stdio.h>

/* The plain loop of a predefined op, in place of which a component may have put its own. Or NULL.
 */
static inline ompi_op_base_handler_fn_t compat_op_plain_loop(const ompi_op_t *op,
                                                             const ompi_datatype_t *type)
{
    bool is_listed = (op->o_flags & OMPI_OP_FLAGS_INTRINSIC) != 0 &&
                     ompi_datatype_is_predefined(type) && ompi_op_ddt_map[type->id] >= 0;
    return is_listed ? ompi_op_base_functions[op->o_f_to_c_index][ompi_op_ddt_map[type->id]] : NULL;
}

/* Open MPI keeps a name for each op, which it only prints. */
static inline void compat_op_set_name(ompi_op_t *op, const char *name)
{
    (void)snprintf(op->o_name, sizeof op->o_name, "%s", name);
}

#endif
