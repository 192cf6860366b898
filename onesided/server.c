#include "onesided/server.h"

#include "onesided/by_host.h"
#include "onesided/remote.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"

typedef struct job {
    TAILQ_ENTRY(job) link;
    header_t header;
    int origin;
    ompi_request_t *request; /* that receives the body, and then that sends the reply */
    char *data;
} job_t;

TAILQ_HEAD(job_list, job);

typedef struct server {
    header_t header;
    ompi_request_t *listening; /* persistent, so that its callback is set before it can complete */
    atomic_bool has_header;
    struct job_list arriving, replying;
} server_t;

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    remote_require(memory != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM);
    return memory;
}

/* It runs just before the request counts as complete. */
static int note_header(ompi_request_t *request)
{
    window_t *window = request->req_complete_cb_data;
    window->server->has_header = true;
    window_wake(window);
    return 0;
}

static void await_header(window_t *window)
{
    server_t *server = window->server;
    server->has_header = false;
    server->listening->req_complete_cb = note_header;
    server->listening->req_complete_cb_data = window;
    remote_require(server->listening->req_start(1, &server->listening));
}

void server_start(window_t *window)
{
    server_t *server = window->server = allocate(sizeof *server);
    TAILQ_INIT(&server->arriving);
    TAILQ_INIT(&server->replying);
    remote_require(MCA_PML_CALL(irecv_init(
        &server->header, sizeof server->header, MPI_BYTE, MPI_ANY_SOURCE,
        remote_tag(window, window->rank, TAG_HEADER), window->comm, &server->listening)));
    await_header(window);
    window_set_served(window, true);
    window_wake(window);
}

static call_t call_in(const header_t *header)
{
    return (call_t){.kind = (kind_t)header->kind, .op = PMPI_Op_f2c((MPI_Fint)header->op)};
}

static bool has_succeeded(const ompi_request_t *request)
{
    if (!REQUEST_COMPLETE(request)) {
        return false;
    }
    opal_atomic_rmb();
    remote_require(request->req_status.MPI_ERROR);
    return true;
}

/* Frees the request. False if it has not completed. */
static bool has_ended(ompi_request_t **request)
{
    if (!has_succeeded(*request)) {
        return false;
    }
    ompi_request_free(request);
    return true;
}

static void take_headers(window_t *window)
{
    server_t *server = window->server;
    for (; server->has_header && has_succeeded(server->listening); await_header(window)) {
        int origin = server->listening->req_status.MPI_SOURCE;
        call_t call = call_in(&server->header);
        size_t bytes =
            server->header.description_bytes + by_host_sent_bytes(&call, server->header.bytes);
        job_t *job = allocate(sizeof *job);
        *job = (job_t){.header = server->header, .origin = origin, .data = allocate(bytes)};
        remote_require(MCA_PML_CALL(irecv(job->data, bytes, MPI_BYTE, origin,
                                          remote_tag(window, window->rank, TAG_BODY), window->comm,
                                          &job->request)));
        TAILQ_INSERT_TAIL(&server->arriving, job, link);
    }
}

static int carry_out(const window_t *window, const job_t *job, char *fetched)
{
    const header_t *header = &job->header;
    call_t call = call_in(header);
    void *description = job->data;
    ompi_datatype_t *type = ompi_datatype_create_from_packed_description(
        &description, ompi_comm_peer_lookup(window->comm, job->origin));
    if (type == NULL) {
        return MPI_ERR_TYPE;
    }
    block_t target = {header->address, header->count, type};
    bounds_t bounds = onc_block_bounds(target);
    region_t region;
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    int error = MPI_ERR_RMA_RANGE;
    if (regions_find(window->regions, bounds, &region) &&
        onc_pointer_on_device((void *)bounds.low, &pointer)) {
        error = error_for(onc_gpu_of(&pointer, &gpu));
    }
    if (error == MPI_SUCCESS) {
        error = by_host_apply(&call, gpu, window->regions, target, header->bytes,
                              job->data + header->description_bytes, fetched);
    }
    OMPI_DATATYPE_RELEASE(type);
    return error;
}

static void serve(const window_t *window, job_t *job)
{
    call_t call = call_in(&job->header);
    size_t fetched_bytes = call_fetches(&call) ? job->header.bytes : 0;
    reply_t *reply = allocate(sizeof *reply + fetched_bytes);
    reply->error = carry_out(window, job, reply->fetched);
    free(job->data);
    job->data = (char *)reply;
    size_t bytes = sizeof *reply + (reply->error == MPI_SUCCESS ? fetched_bytes : 0);
    remote_require(MCA_PML_CALL(isend(reply, bytes, MPI_BYTE, job->origin,
                                      remote_tag(window, window->rank, TAG_REPLY),
                                      MCA_PML_BASE_SEND_STANDARD, window->comm, &job->request)));
}

static bool is_next_of_its_origin(const server_t *server, const job_t *job)
{
    const job_t *first = TAILQ_FIRST(&server->arriving);
    while (first != job && first->origin != job->origin) {
        first = TAILQ_NEXT(first, link);
    }
    return first == job;
}

static void free_replies(server_t *server)
{
    for (job_t *job = TAILQ_FIRST(&server->replying), *next = NULL; job != NULL; job = next) {
        next = TAILQ_NEXT(job, link);
        if (has_ended(&job->request)) {
            TAILQ_REMOVE(&server->replying, job, link);
            free(job->data);
            free(job);
        }
    }
}

int server_poll(window_t *window)
{
    server_t *server = window->server;
    int served = 0;
    take_headers(window);
    for (job_t *job = TAILQ_FIRST(&server->arriving), *next = NULL; job != NULL; job = next) {
        next = TAILQ_NEXT(job, link);
        if (is_next_of_its_origin(server, job) && !onc_driver_forbidden() &&
            has_ended(&job->request)) {
            serve(window, job);
            TAILQ_REMOVE(&server->arriving, job, link);
            TAILQ_INSERT_TAIL(&server->replying, job, link);
            served++;
        }
    }
    free_replies(server);
    if (server->has_header || !TAILQ_EMPTY(&server->arriving) || !TAILQ_EMPTY(&server->replying)) {
        window_wake(window);
    }
    return served;
}

void server_stop(window_t *window)
{
    server_t *server = window->server;
    window_set_served(window, false);
    ompi_request_cancel(server->listening);
    ompi_request_wait(&server->listening, MPI_STATUS_IGNORE);
    ompi_request_free(&server->listening);
    while (!TAILQ_EMPTY(&server->replying)) {
        opal_progress();
        free_replies(server);
    }
    free(server);
}
