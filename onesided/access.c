#include "onesided/access.h"

#include "compat/request.h"

typedef struct {
    ompi_request_t super;
    atomic_int owners; /* the application, and the access */
} rma_request_t;

static OBJ_CLASS_INSTANCE(rma_request_t, ompi_request_t, NULL, NULL);

static int disown(ompi_request_t **handle)
{
    rma_request_t *request = (rma_request_t *)*handle;
    if (--request->owners == 0) {
        OMPI_REQUEST_FINI(&request->super);
        OBJ_RELEASE(request);
    }
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

static ompi_request_t *request_new(struct ompi_win_t *win)
{
    rma_request_t *request = OBJ_NEW(rma_request_t);
    if (request == NULL) {
        return NULL;
    }
    ompi_request_t *base = &request->super;
    OMPI_REQUEST_INIT(base, false);
    base->req_type = OMPI_REQUEST_WIN;
    base->req_state = OMPI_REQUEST_ACTIVE;
    base->req_status = ompi_status_empty;
    base->req_free = disown;
    base->req_mpi_object.win = win;
    request->owners = 2;
    return base;
}

access_t *access_new(const rma_call_t *call, struct ompi_win_t *win, ompi_request_t **request)
{
    access_t *access = malloc(sizeof *access);
    if (access == NULL || (request != NULL && (*request = request_new(win)) == NULL)) {
        free(access);
        return NULL;
    }
    memset(access, 0, offsetof(access_t, transfer));
    access->call = *call;
    access->bytes = call_bytes(call);
    access->request = request != NULL ? *request : NULL;
    OMPI_DATATYPE_RETAIN(call->origin.type);
    OMPI_DATATYPE_RETAIN(call->result.type);
    OMPI_DATATYPE_RETAIN(call->target.type);
    observe_begin(access, win);
    return access;
}

shared_buffer_t *shared_buffer_new(size_t bytes)
{
    shared_buffer_t *buffer = malloc(sizeof *buffer + bytes);
    if (buffer != NULL) {
        *buffer = (shared_buffer_t){.owners = 1};
    }
    return buffer;
}

shared_buffer_t *shared_buffer_share(shared_buffer_t *buffer)
{
    buffer->owners++;
    return buffer;
}

void shared_buffer_release(shared_buffer_t *buffer)
{
    if (buffer != NULL && --buffer->owners == 0) {
        if (buffer->chunk != NULL) {
            onc_scratch_give_back(buffer->chunk);
        }
        free(buffer);
    }
}

void access_free_buffers(access_t *access)
{
    free(access->sent);
    free(access->fetched);
    onc_pinned_give_back(access->pinned);
    access->sent = access->fetched = NULL;
    access->pinned = NULL;
}

void access_end(access_t *access, int error)
{
    ompi_request_t *request = access->request;
    observe_end(access, error);
    if (access->mapping != NULL) {
        onc_mappings_release(&access->mapping, 1);
    }
    if (access->awaited != NULL) {
        ompi_request_free(&access->awaited);
    }
    shared_buffer_release(access->reply);
    OMPI_DATATYPE_RELEASE(access->call.origin.type);
    OMPI_DATATYPE_RELEASE(access->call.result.type);
    OMPI_DATATYPE_RELEASE(access->call.target.type);
    if (access->own_type != NULL) {
        OMPI_DATATYPE_RELEASE(access->own_type);
    }
    access_free_buffers(access);
    free(access);
    if (request != NULL) {
        request->req_status.MPI_ERROR = error;
        compat_request_complete(request);
        disown(&request);
    }
}
