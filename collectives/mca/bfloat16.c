#include "collectives/mca/bfloat16.h"

#include "collectives/agree/peers.h"
#include "collectives/call/messages.h"
#include "compat/op.h"
#include "runtime/datatype/reduction.h"
#include "streams/plugin.h"

ONC_EXPORT const bfloat16_plugin_t onc_bfloat16_plugin_1 = {compat_op_set_name};

/* A rank without the plug-in gives bfloat16 to the modules below, and then all ranks must. */
static bool all_ranks_widen(coll_module_t *module, ompi_communicator_t *comm)
{
    if (!module->knows_plugins) {
        module->knows_plugins = true;
        module->all_have_plugin = peers_all_have_plugin(comm);
    }
    return module->all_have_plugin;
}

/* Such a call gets here only if Open MPI's own checks are off, and it would crash below. */
static int check_predefined_op(const call_t *call)
{
    ompi_datatype_t *type = call->send.type;
    if (type->super.size != 2 || ompi_datatype_get_single_predefined_type_from_args(type) != NULL) {
        return MPI_SUCCESS;
    }
    say("predefined op on bfloat16", patterns[call->kind].name, call->op->o_name);
    return MPI_ERR_OP;
}

int bfloat16_admit(coll_module_t *module, call_t *call)
{
    if (ompi_op_is_intrinsic(call->op)) {
        return check_predefined_op(call);
    }
    reduction_t reduction;
    bool has_kernel = call_reduction(call, &reduction) == REASON_NONE;
    if (!has_kernel && reduction.op != OPERATOR_COUNT) {
        say("not bfloat16", patterns[call->kind].name, call->op->o_name);
        return MPI_ERR_TYPE;
    }
    /* The op's own function rounds once, which is right for two operands. */
    call->widens =
        has_kernel && call->kind != KIND_REDUCE_LOCAL && all_ranks_widen(module, call->comm);
    return MPI_SUCCESS;
}
