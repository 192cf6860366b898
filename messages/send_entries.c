#include "messages/entries.h"

#include "messages/direct.h"
#include "messages/foresight.h"
#include "messages/line.h"
#include "messages/relay.h"
#include "messages/snapshots.h"
#include "runtime/datatype/survey.h"

#define CALL(blocking) ((message_call_t){{true, peer, tag, comm}, BLOCK, mode, blocking})

/* What is known of a send before it has a request. */
typedef struct {
    neighbour_t *neighbour;
    snapshot_t snapshot;
    bool on_device, needs_descriptor;
    location_t location;
} send_plan_t;

/* None of Open MPI's PMLs cancels a send. */
static int cancel(ompi_request_t *request, int complete)
{
    (void)request, (void)complete;
    return MPI_SUCCESS;
}

/*
 * False if the PML can have the call as it is. A host message is counted before the line is looked
 * at, so that a thread which posts a direct message just now sees either the count or us behind it.
 */
static bool plan_send(message_call_t *call, send_plan_t *plan)
{
    bool is_empty = block_bytes(call->block) == 0;
    neighbour_t *neighbour = neighbour_of(call->envelope.comm, call->envelope.peer);
    plan->neighbour = neighbour;
    snapshot_claim(&call->block, &plan->snapshot);
    plan->on_device = locate_message(call->block, true, &plan->location);
    plan->needs_descriptor =
        is_empty && neighbour != NULL && neighbour->mailbox != NULL && call->envelope.tag >= 0;
    if (plan->on_device || plan->needs_descriptor) {
        return true;
    }
    neighbour_count_sent(neighbour, call->envelope, is_empty);
    return !line_is_clear_for(call->envelope);
}

static void start_direct(message_t *message)
{
    send_direct(message);
    progress_leave(message);
}

/* Short sends to other nodes wait for it, so that the network does not hold up its receiver. */
static void start_direct_in_run(message_t *message)
{
    send_place_t place = foresight_enter(message);
    start_direct(message);
    if (place == SEND_IS_LAST) {
        relay_end_run(message);
    }
    foresight_leave();
}

static void start_on_device(message_t *message)
{
    const envelope_t *envelope = &message->call.envelope;
    size_t bytes = block_bytes(message->block);

    /* Collectives use negative tags, and report their calls themselves. */
    message->is_observed = envelope->tag >= 0;
    if (message->is_observed) {
        onc_send_begin(&message->observation, envelope->comm->c_name, message->super.req_persistent,
                       bytes);
    }
    message->gpu = message->location.gpu;
    if (message->gpu == NULL) {
        message->reason = REASON_CUDA_FAILED;
        message_fail(message, message->location.failure);
        return;
    }
    progress_enter(message);
    if (message->neighbour == NULL) {
        relay_send(message);
    } else if (message->call.blocking) {
        send_direct(message);
    } else if (neighbours_are_all()) {
        start_direct(message);
    } else {
        start_direct_in_run(message);
    }
}

static void start(message_t *message, const send_plan_t *plan)
{
    message_begin(message);
    message->neighbour = plan->neighbour;
    message->snapshot = plan->snapshot;
    if (plan->on_device) {
        message->location = plan->location;
        start_on_device(message);
    } else if (plan->needs_descriptor) {
        send_empty(message);
    } else {
        relay_send(message);
    }
}

static int start_new(const message_call_t *call, const send_plan_t *plan, ompi_request_t **request)
{
    message_t *message = message_new(call, NULL, cancel);
    if (message == NULL) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    *request = &message->super;
    start(message, plan);
    return OMPI_SUCCESS;
}

/* The call is complete once it has its copy, which is then sent without a request. */
static int send_buffered(message_call_t call)
{
    send_plan_t plan;
    ompi_request_t *request = NULL;
    int error = snapshot_for_buffered(&call, &plan.snapshot);
    if (error == MPI_SUCCESS) {
        plan_send(&call, &plan);
        error = start_new(&call, &plan, &request);
    }
    return error == MPI_SUCCESS ? ompi_request_free(&request) : error;
}

/* The PML buffers host data itself, if no other thread or earlier call could be in its way. */
static bool is_ours_to_buffer(const message_call_t *call)
{
    return call->mode == MCA_PML_BASE_SEND_BUFFERED &&
           (opal_using_threads() || block_bytes(call->block) == 0 ||
            onc_block_on_device(call->block, NULL) || !line_is_clear_for(call->envelope));
}

int entry_isend(SEND_PARAMETERS, ompi_request_t **request)
{
    if (entry_is_plain(tag, BLOCK)) {
        return compat_lower_pml.pml_isend(buffer, count, type, peer, tag, mode, comm, request);
    }
    message_call_t call = CALL(false);
    send_plan_t plan;
    plan.snapshot = (snapshot_t){0};
    if (is_ours_to_buffer(&call)) {
        *request = &ompi_request_empty;
        return send_buffered(call);
    }
    if (plan_send(&call, &plan)) {
        return start_new(&call, &plan, request);
    }
    KNOWN_ON_HOST(buffer);
    return compat_lower_pml.pml_isend(buffer, count, type, peer, tag, mode, comm, request);
}

int entry_send(SEND_PARAMETERS)
{
    if (entry_is_plain(tag, BLOCK)) {
        return compat_lower_pml.pml_send(buffer, count, type, peer, tag, mode, comm);
    }
    message_call_t call = CALL(true);
    send_plan_t plan;
    plan.snapshot = (snapshot_t){0};
    if (is_ours_to_buffer(&call)) {
        return send_buffered(call);
    }
    if (!plan_send(&call, &plan)) {
        KNOWN_ON_HOST(buffer);
        return compat_lower_pml.pml_send(buffer, count, type, peer, tag, mode, comm);
    }
    ompi_request_t *request = NULL;
    int error = start_new(&call, &plan, &request);
    return error == OMPI_SUCCESS ? compat_wait_and_free(request, MPI_STATUS_IGNORE) : error;
}

/* Each start looks at the buffer, which the program may have freed and allocated again. */
static int start_persistent(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        message_t *message = (message_t *)requests[i];
        send_plan_t plan;
        plan.snapshot = (snapshot_t){0};
        if (is_ours_to_buffer(&message->call)) {
            message_begin(message);
            message->status.MPI_ERROR = send_buffered(message->call);
            message_end_part(message);
        } else {
            plan_send(&message->call, &plan);
            start(message, &plan);
        }
    }
    return OMPI_SUCCESS;
}

int entry_isend_init(SEND_PARAMETERS, ompi_request_t **request)
{
    message_t *message = message_new(&CALL(false), start_persistent, cancel);
    *request = message != NULL ? &message->super : MPI_REQUEST_NULL;
    return message != NULL ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}
