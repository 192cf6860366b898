#include "collectives/mca/module.h"

#include "collectives/call/topology.h"
#include "collectives/engine/progress.h"
#include "collectives/mca/bfloat16.h"
#include "collectives/mca/managed.h"
#include "runtime/cuda/host_memory.h"
#include "runtime/kernels/arguments.h"
#include "runtime/runtime.h"

/*
 * libnbc crashes if its communicator is freed early, which our request prevents. Any process that
 * uses CUDA may have device buffers on other ranks; the rest get Open MPI as it is.
 */
static bool needs_holding(const call_t *call)
{
    return call->form == FORM_NONBLOCKING && !OMPI_COMM_IS_INTRINSIC(call->comm) &&
           onc_driver_started();
}

/* Whether a call without device buffers can go to the modules below with no operation of ours. */
static bool passes_at_once(const coll_module_t *module, const call_t *call)
{
    return !observing && call->form != FORM_PERSISTENT && !needs_holding(call) && !call->widens &&
           (!call->keeps_order || call_queue_is_empty(&module->channel.queue));
}

static int pass(coll_module_t *module, const call_t *call, ompi_request_t **request)
{
    if (call->kind != KIND_REDUCE_LOCAL) {
        channel_skip(&module->channel, call);
    }
    return lower_run(call, request);
}

/* Empty unless the side is a plain array. */
static onc_host_range_t array_of(const side_t *side)
{
    if (side->blocks == 0 || side_is_listed(side) || side->absent != 0 ||
        !ompi_datatype_is_predefined(side->type)) {
        return (onc_host_range_t){0};
    }
    return (onc_host_range_t){(uintptr_t)side->buffer, side_bytes(side)};
}

static bool is_unused_or_on_host(const side_t *side, onc_host_range_t *array)
{
    *array = array_of(side);
    return side->blocks == 0 || (array->bytes > 0 && onc_pointer_is_plainly_on_host(side->buffer));
}

/* A short cut for the usual call on a communicator that has had only host buffers. */
static bool is_plainly_on_host(const coll_module_t *module, const call_t *call,
                               onc_host_buffers_t *located)
{
    return !atomic_load_explicit(&module->channel.probes.active, memory_order_relaxed) &&
           call->send.blocks + call->receive.blocks > 0 && !patterns[call->kind].scatters_result &&
           is_unused_or_on_host(&call->send, &located->ranges[0]) &&
           is_unused_or_on_host(&call->receive, &located->ranges[1]);
}

/* Open MPI asks where the buffers are again for each message and each copy of the collective. */
static int pass_located(coll_module_t *module, const call_t *call, onc_host_buffers_t located,
                        ompi_request_t **request)
{
    onc_host_buffers_t outer = onc_host_buffers_swap(located);
    int error = pass(module, call, request);
    onc_host_buffers_swap(outer);
    return error;
}

static onc_host_range_t range_on_host(const buffer_t *buffer)
{
    return buffer->residence.memory == MEMORY_HOST ? array_of(&buffer->side)
                                                   : (onc_host_range_t){0};
}

static int pass_copied(coll_module_t *module, const managed_copy_t *copy, const buffers_t *buffers)
{
    onc_host_buffers_t located = {{{(uintptr_t)copy->send, sizeof copy->send},
                                   {(uintptr_t)copy->receive, sizeof copy->receive}}};
    int error = pass_located(module, &copy->call, located, NULL);
    if (error == MPI_SUCCESS) {
        managed_copy_out(copy, buffers);
    }
    return error;
}

static int make_persistent(coll_module_t *module, call_t *call, const buffers_t *buffers,
                           ompi_request_t **request)
{
    /* Earlier calls may yet take libnbc tags from within another module. MPI lets this one wait. */
    while (call->keeps_order && !call_queue_is_empty(&module->channel.queue)) {
        opal_progress();
    }
    if (call->kind == KIND_BARRIER || call_is_empty(call)) {
        return call_lower(call, request);
    }
    call->keeps_order = false;
    call->reserved_tag = lower_reserve_tag(call->comm);
    return request_make(module, call, buffers, request);
}

/* Sets how the call must reach the modules below, if it does. Returns an MPI error code. */
static int address_lower(coll_module_t *module, call_t *call)
{
    call->lower = lower_run;
    call->lower_modules = &module->lower;
    call->lower_sends_messages = !module->lower.needs_order;
    if (!call_is_single_int(call)) {
        call->keeps_order = module->lower.needs_order && call->kind != KIND_REDUCE_LOCAL;
        return MPI_SUCCESS;
    }
    int error = lower_single_int_tag(&module->lower, call->comm, &call->reserved_tag);
    call->to_libnbc = call->reserved_tag != 0;
    return error;
}

/*
 * The bindings drop these two calls on a rank that gives a count of 0. In a graph, that may be a
 * rank without neighbours while the others go on, and ranks would then count their calls
 * differently.
 */
static bool may_miss_a_rank(const call_t *call)
{
    return call->form == FORM_BLOCKING && !topology_is_grid(call->comm) &&
           (call->kind == KIND_NEIGHBOR_ALLGATHER || call->kind == KIND_NEIGHBOR_ALLTOALL);
}

static bool may_share_gpu(coll_module_t *module, ompi_communicator_t *comm)
{
    if (!module->knows_node) {
        module->knows_node = true;
        module->may_share_gpu =
            ompi_comm_size(comm) <= MOST_RANKS_PER_GPU && topology_is_on_node(comm);
    }
    return module->may_share_gpu;
}

int module_dispatch(mca_coll_base_module_t *base, call_t *call, ompi_request_t **request)
{
    coll_module_t *module = (coll_module_t *)base;
    call_describe(call);
    call->within_intercomm = module->within_intercomm;
    call->within_window = call->form == FORM_BLOCKING && onc_is_making_window();
    call->neighbors_agree = patterns[call->kind].neighbors && !may_miss_a_rank(call) &&
                            may_share_gpu(module, call->comm);
    bool may_be_bfloat16 = call->op != NULL && !(ompi_op_is_intrinsic(call->op) &&
                                                 ompi_datatype_is_predefined(call->send.type));
    int error = may_be_bfloat16 ? bfloat16_admit(module, call) : MPI_SUCCESS;
    error = error != MPI_SUCCESS ? error : address_lower(module, call);
    if (error != MPI_SUCCESS) {
        return error;
    }
    /* No program may make two collectives on a communicator at once, so this is Open MPI's. */
    if (atomic_load_explicit(&module->lower.running, memory_order_relaxed) != 0 &&
        call->kind != KIND_REDUCE_LOCAL) {
        return lower_run_nested(call, request);
    }
    bool passes = passes_at_once(module, call);
    if (passes && !onc_driver_started()) {
        return pass(module, call, request);
    }
    onc_host_buffers_t located;
    if (passes && is_plainly_on_host(module, call, &located)) {
        return pass_located(module, call, located, request);
    }
    buffers_t buffers;
    buffers_locate(&buffers, call);
    /* A rank with nothing to send or receive may yet have to join the others on the GPU. */
    bool stays_on_host =
        !buffers.on_device && (buffers.on_host || channel_why_uncounted(call) != REASON_NONE);
    if (passes && stays_on_host) {
        located =
            (onc_host_buffers_t){{range_on_host(&buffers.input), range_on_host(&buffers.output)}};
        return pass_located(module, call, located, request);
    }
    managed_copy_t copy;
    if (passes && managed_copy_in(&copy, call, &buffers)) {
        return pass_copied(module, &copy, &buffers);
    }
    if (call->form == FORM_PERSISTENT) {
        return make_persistent(module, call, &buffers, request);
    }
    if (call->form == FORM_NONBLOCKING) {
        if (!stays_on_host && !module->lower.needs_order && call->reserved_tag == 0) {
            call->reserved_tag = lower_reserve_tag(call->comm);
        }
        return request_make(module, call, &buffers, request);
    }
    operation_t op;
    operation_open(&op, call, &buffers, call->kind != KIND_REDUCE_LOCAL ? &module->channel : NULL);
    return engine_run(&op);
}
