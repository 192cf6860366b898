#include "messages/entries.h"

#include "messages/direct.h"
#include "messages/line.h"
#include "messages/marks.h"
#include "messages/pairing.h"
#include "messages/relay.h"

#define CALL(peer, tag, comm, blocking)                                                            \
    ((message_call_t){{false, peer, tag, comm}, BLOCK, MCA_PML_BASE_SEND_STANDARD, blocking})

/* What is known of a receive before it has a request. */
typedef struct {
    neighbour_t *neighbour;
    bool may_be_direct, on_device;
    ompi_message_t *matched;          /* by the PML */
    message_descriptor_t *descriptor; /* if it has been paired already */
    location_t location;
} receive_plan_t;

static void plan_receive(const message_call_t *call, receive_plan_t *plan)
{
    const envelope_t *envelope = &call->envelope;
    plan->neighbour = neighbour_of(envelope->comm, envelope->peer);
    plan->may_be_direct =
        plan->neighbour != NULL || (envelope->peer == MPI_ANY_SOURCE && neighbours_exist());
    plan->on_device = locate_message(call->block, false, &plan->location);
    plan->matched = NULL;
    plan->descriptor = NULL;
}

static void post_marked(message_t *message)
{
    if (message->mark.result != CUDA_SUCCESS) {
        message->status.MPI_ERROR = onc_transfer_error(message->mark.result);
    }
    line_ready(message);
}

static void defer_post(message_t *message)
{
    message_defer(message, post_marked);
}

/* False if it is on its way to the PML, which is then asked. */
static bool withdraw(message_t *message)
{
    bool awaits_mark = message->mark.passed == defer_post && mark_withdraw(message);
    return awaits_mark || line_stop_following(message);
}

/* One that has been paired ahead of the PML has its message, as a matched receive has. */
static int cancel(ompi_request_t *request, int complete)
{
    message_t *message = (message_t *)request;
    (void)complete;
    if (compat_request_is_complete(request)) {
        return MPI_SUCCESS;
    }
    bool has_mutex = guard_enter();
    bool is_open = !message->direct.is_paired && !message->was_matched;
    message->cancelled = is_open;
    bool is_withdrawn = is_open && withdraw(message);
    guard_leave(&has_mutex);
    if (is_withdrawn) {
        line_ready(message);
    } else if (is_open) {
        relay_cancel(message);
    }
    return MPI_SUCCESS;
}

/* A matched receive needs no place in line. */
static void post(message_t *message)
{
    message->line.post = pairing_post;
    if (relay_prepare_receive(message)) {
        (message->was_matched ? line_ready : line_pass)(message);
        return;
    }
    if (!message->was_matched) {
        line_enter(message);
    }
    GUARDED;
    mark_await(message, defer_post);
}

static void start(message_t *message, const receive_plan_t *plan)
{
    message_begin(message);
    message->neighbour = plan->neighbour;
    message->matched = plan->matched;
    message->was_matched = plan->matched != NULL;
    if (plan->on_device) {
        message->location = plan->location;
        message->gpu = plan->location.gpu;
        /* A sender that has been matched would wait for ever. */
        if (message->gpu == NULL && (plan->descriptor != NULL || plan->matched != NULL)) {
            onc_transfer_abort(plan->location.failure);
        }
        if (message->gpu == NULL) {
            message_fail(message, plan->location.failure);
            return;
        }
        progress_enter(message);
        if (plan->may_be_direct) {
            receive_prepare(message);
        }
    }
    bool needs_watch = plan->on_device && plan->may_be_direct && !message->call.blocking;
    if (plan->descriptor != NULL) {
        receive_pair(message, plan->neighbour, plan->descriptor);
        message_end_part(message);
    } else {
        post(message);
    }
    if (plan->may_be_direct && !message->call.blocking) {
        receive_resent_data(message);
    }
    if (needs_watch) {
        progress_leave(message);
    }
}

static int start_new(const message_call_t *call, const receive_plan_t *plan,
                     ompi_request_t **request)
{
    message_t *message = message_new(call, NULL, cancel);
    if (message == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    *request = &message->super;
    start(message, plan);
    return OMPI_SUCCESS;
}

static int run(const message_call_t *call, const receive_plan_t *plan, ompi_status_public_t *status)
{
    ompi_request_t *request = NULL;
    int error = start_new(call, plan, &request);
    return error == OMPI_SUCCESS ? compat_wait_and_free(request, status) : error;
}

int entry_irecv(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    if (entry_is_plain(tag, BLOCK)) {
        return compat_lower_pml.pml_irecv(buffer, count, type, peer, tag, comm, request);
    }
    message_call_t call = CALL(peer, tag, comm, false);
    receive_plan_t plan;
    plan_receive(&call, &plan);
    if (plan.on_device || plan.may_be_direct || !line_is_clear_for(call.envelope)) {
        return start_new(&call, &plan, request);
    }
    KNOWN_ON_HOST(buffer);
    return compat_lower_pml.pml_irecv(buffer, count, type, peer, tag, comm, request);
}

/* Without threads, nothing is posted after a blocking receive, so it needs no request of ours. */
int entry_recv(RECEIVE_PARAMETERS, ompi_status_public_t *status)
{
    if (entry_is_plain(tag, BLOCK)) {
        return compat_lower_pml.pml_recv(buffer, count, type, peer, tag, comm, status);
    }
    message_call_t call = CALL(peer, tag, comm, true);
    receive_plan_t plan;
    plan_receive(&call, &plan);
    if (plan.on_device || (plan.may_be_direct && !pairing_allows_plain_receive()) ||
        !line_is_clear_for(call.envelope)) {
        return run(&call, &plan, status);
    }
    KNOWN_ON_HOST(buffer);
    if (!plan.may_be_direct) {
        return compat_lower_pml.pml_recv(buffer, count, type, peer, tag, comm, status);
    }
    ompi_status_public_t found = ompi_status_empty;
    int error = compat_lower_pml.pml_recv(buffer, count, type, peer, tag, comm, &found);
    found.MPI_ERROR = error;
    plan.descriptor = pairing_find(call.envelope, &found, true);
    if (plan.descriptor != NULL) {
        plan.neighbour = neighbour_of(comm, found.MPI_SOURCE);
        return run(&call, &plan, status);
    }
    entry_give_status(status, found);
    return error;
}

static int start_persistent(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        message_t *message = (message_t *)requests[i];
        receive_plan_t plan;
        plan_receive(&message->call, &plan);
        start(message, &plan);
    }
    return OMPI_SUCCESS;
}

int entry_irecv_init(RECEIVE_PARAMETERS, ompi_request_t **request)
{
    message_t *message = message_new(&CALL(peer, tag, comm, false), start_persistent, cancel);
    *request = message != NULL ? &message->super : MPI_REQUEST_NULL;
    return message != NULL ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

int entry_imrecv(MATCHED_PARAMETERS, ompi_request_t **request)
{
    ompi_communicator_t *comm = (*matched)->comm;
    message_call_t call = CALL((*matched)->peer, MPI_ANY_TAG, comm, false);
    receive_plan_t plan;
    plan_receive(&call, &plan);
    plan.descriptor = matched_take_descriptor(matched);
    if (plan.descriptor == NULL && !plan.on_device) {
        return compat_lower_pml.pml_imrecv(buffer, count, type, matched, request);
    }
    plan.matched = plan.descriptor == NULL ? *matched : NULL;
    *matched = MPI_MESSAGE_NULL;
    int error = start_new(&call, &plan, request);
    if (plan.descriptor != NULL) {
        OBJ_RELEASE(comm);
    }
    return error;
}

int entry_mrecv(MATCHED_PARAMETERS, ompi_status_public_t *status)
{
    ompi_request_t *request = NULL;
    int error = entry_imrecv(buffer, count, type, matched, &request);
    return error == OMPI_SUCCESS ? compat_wait_and_free(request, status) : error;
}
