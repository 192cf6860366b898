#include "messages/staging/request.h"

#include "compat/lifetime.h"

static OBJ_CLASS_INSTANCE(staged_message_t, mca_pml_base_request_t, NULL, NULL);

/* Not before the next start or the end, because another thread may be cancelling it. */
static void free_lower(staged_message_t *message)
{
    ompi_request_t *lower = atomic_exchange(&message->lower, NULL);
    if (lower != NULL) {
        ompi_request_free(&lower);
    }
}

/* The program owns it until it frees it, and the queue while it is under way. Each calls this. */
static int disown(ompi_request_t **handle)
{
    ompi_request_t *request = *handle;
    staged_message_t *message = (staged_message_t *)request;
    *handle = MPI_REQUEST_NULL;
    if (--message->owners > 0) {
        return MPI_SUCCESS;
    }
    free_lower(message);
    compat_keep_communicator_of_failed(request);
    OBJ_RELEASE(message->super.req_comm);
    OMPI_DATATYPE_RELEASE(message->super.req_datatype);
    OMPI_REQUEST_FINI(request);
    OBJ_RELEASE(message);
    return MPI_SUCCESS;
}

static int cancel(ompi_request_t *request, int complete)
{
    (void)complete;
    staged_cancel((staged_message_t *)request);
    return MPI_SUCCESS;
}

int staged_request_new(const staged_call_t *call, ompi_request_start_fn_t start,
                       ompi_request_t **made)
{
    staged_message_t *message = OBJ_NEW(staged_message_t);
    if (message == NULL) {
        *made = MPI_REQUEST_NULL;
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    mca_pml_base_request_t *base = &message->super;
    memset(base + 1, 0, sizeof *message - sizeof *base);
    message->block = call->block;
    message->mode = call->mode;
    message->owners = 1;
    base->req_type = call->envelope.type;
    base->req_addr = (void *)call->block.base;
    base->req_count = call->block.count;
    base->req_datatype = call->block.type;
    base->req_peer = call->envelope.peer;
    base->req_tag = call->envelope.tag;
    base->req_comm = call->envelope.comm;
    OBJ_RETAIN(base->req_comm);
    OMPI_DATATYPE_RETAIN(base->req_datatype);

    ompi_request_t *request = &base->req_ompi;
    OMPI_REQUEST_INIT(request, start != NULL);
    request->req_status = ompi_status_empty;
    request->req_start = start;
    request->req_free = disown;
    request->req_cancel = cancel;
    request->req_mpi_object.comm = base->req_comm;
    *made = request;
    return OMPI_SUCCESS;
}

void staged_request_start(staged_message_t *message, const passage_t *passage,
                          ompi_message_t *matched)
{
    ompi_request_t *request = &message->super.req_ompi;
    message->owners++;
    free_lower(message);
    request->req_status = ompi_status_empty;
    request->req_complete = REQUEST_PENDING;
    request->req_state = OMPI_REQUEST_ACTIVE;
    staged_begin(message, passage, matched,
                 matched != NULL || !queue_is_ahead_of(envelope_of(message)));
    queue_add(message);
    /* The program may detach its buffer as soon as the call returns. */
    if (staged_is_send(message) && message->mode == MCA_PML_BASE_SEND_BUFFERED) {
        queue_flush(MCA_PML_REQUEST_SEND, message->super.req_comm);
    }
}
