#include "collectives/mca/module.h"

#include "collectives/mca/request.h"
#include "collectives/plan/engine.h"

/* Open MPI uses no tag between MPI_ANY_TAG and -7. */
enum {
    CHANNEL_TAG = -4
};

static void construct(module_t *module)
{
    channel_open(&module->channel, NULL, CHANNEL_TAG);
}

static void destruct(module_t *module)
{
    channel_close(&module->channel);
}

static OBJ_CLASS_INSTANCE(module_t, mca_coll_base_module_t, construct, destruct);

/* The communicator's list of modules keeps the lower ones alive for as long as ours. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    module_t *module = (module_t *)base;
    module->channel.exchange.comm = comm;
    lower_remember(&module->lower, comm);
    entries_install(base, comm->c_coll);
    return OMPI_SUCCESS;
}

/* Also without a GPU or a driver: other ranks may have one, and all must take part to agree. */
mca_coll_base_module_t *module_query(ompi_communicator_t *comm, int *priority)
{
    (void)comm;
    module_t *module = OBJ_NEW(module_t);
    if (module == NULL) {
        return NULL;
    }
    module->super.coll_module_enable = enable;
    *priority = settings.priority;
    return &module->super;
}

/*
 * libnbc crashes if its communicator is freed early, which our request prevents. Any process that
 * uses CUDA may have device buffers on other ranks; the rest get Open MPI as it is.
 */
static bool needs_holding(const channel_t *channel, const call_t *call)
{
    return call->form == FORM_NONBLOCKING && !OMPI_COMM_IS_INTRINSIC(call->comm) &&
           (channel->active || onc_driver_started());
}

static bool passes_untouched(module_t *module, const call_t *call, const buffers_t *buffers)
{
    channel_t *channel = &module->channel;
    reason_t unused = REASON_NONE;
    if (buffers->on_device || observing || call->form == FORM_PERSISTENT) {
        return false;
    }
    if (call->kind == KIND_REDUCE_LOCAL) {
        return true;
    }
    return !needs_holding(channel, call) && channel_is_idle(channel) &&
           channel_admit_alone(channel, call, buffers->on_host, &unused);
}

/* Tags must be taken in the order of the calls, and MPI lets this call wait for other ranks. */
static int make_persistent(module_t *module, call_t *call, const buffers_t *buffers,
                           ompi_request_t **request)
{
    channel_t *channel = &module->channel;
    reason_t unused = REASON_NONE;
    int error = MPI_SUCCESS;
    uint64_t ticket = channel->tickets++;
    while (channel->served != ticket) {
        opal_progress();
    }
    if (call->kind == KIND_BARRIER) {
        error = call_lower(call, request);
    } else {
        /* An empty call may not reach us on every rank, so it takes no more tags than it would. */
        int tags = channel_never_agrees(call, &unused) ? 1 : 3;
        call->reserved_tag = lower_reserve_tags(call->comm, tags);
        error = request_make_persistent(call, buffers, call->reserved_tag - 1, request);
    }
    channel->served = ticket + 1;
    return error;
}

int module_dispatch(mca_coll_base_module_t *base, call_t *call, ompi_request_t **request)
{
    module_t *module = (module_t *)base;
    call->lower = lower_run;
    call->lower_modules = &module->lower;
    call_describe(call);
    /* Without CUDA there is no need to look at the buffers, unless other ranks are to be told. */
    static const buffers_t on_host = {.on_host = true};
    if (!onc_driver_started() && passes_untouched(module, call, &on_host)) {
        return lower_run(call, request);
    }
    buffers_t buffers;
    buffers_locate(&buffers, call);
    if (passes_untouched(module, call, &buffers)) {
        return lower_run(call, request);
    }
    if (call->form == FORM_PERSISTENT) {
        return make_persistent(module, call, &buffers, request);
    }
    if (call->form == FORM_NONBLOCKING) {
        return request_start(call, &buffers, &module->channel, request);
    }
    operation_t op;
    operation_open(&op, call, &buffers, call->kind != KIND_REDUCE_LOCAL ? &module->channel : NULL);
    return engine_run(&op);
}
