/* The target's side of remote.h. It works while the rank is in any MPI call, and costs nothing
 * while no origin asks. */
#include "onesided/remote.h"

#include "compat/request.h"
#include "onesided/by_host.h"
#include "runtime/transfer/host_copy.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"

#include <sys/param.h>

enum {
    /* One poll updates no more than this. Atomicity is by element, so others may come in between.
     */
    SLICE_BYTES = 256 << 10
};

typedef struct service {
    TAILQ_ENTRY(service) link;
    remote_header_t header;
    rma_call_t call; /* its kind, its op and, once the body has come, its target */
    int origin;
    ompi_request_t *request; /* that receives the body, and then that sends the reply */
    char *body;
    remote_reply_t *reply;
    onc_transfer_t transfer; /* of a Put or a Get */
    size_t updated_bytes;    /* of an atomic call */
} service_t;

TAILQ_HEAD(service_list, service);

typedef struct server {
    remote_header_t header;
    ompi_request_t *listening; /* persistent, so that its callback is set before it can complete */
    atomic_bool has_header;
    struct service_list arriving, replying;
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

static bool has_succeeded(const ompi_request_t *request)
{
    if (!compat_request_is_complete(request)) {
        return false;
    }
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
        const remote_header_t *header = &server->header;
        rma_call_t call = {(rma_kind_t)header->kind, .op = PMPI_Op_f2c((MPI_Fint)header->op)};
        size_t bytes = header->description_bytes + by_host_sent_bytes(&call, header->bytes);
        service_t *service = allocate(sizeof *service);
        *service =
            (service_t){.header = *header, .call = call, .origin = origin, .body = allocate(bytes)};
        remote_require(MCA_PML_CALL(irecv(service->body, bytes, MPI_BYTE, origin,
                                          remote_tag(window, window->rank, TAG_BODY), window->comm,
                                          &service->request)));
        TAILQ_INSERT_TAIL(&server->arriving, service, link);
    }
}

static size_t fetched_bytes(const service_t *service)
{
    return call_fetches(&service->call) ? service->header.bytes : 0;
}

/* Finds the target, and submits a Put or a Get. Returns an MPI error code. */
static int begin(const window_t *window, service_t *service)
{
    const remote_header_t *header = &service->header;
    rma_call_t *call = &service->call;
    void *description = service->body;
    call->target =
        (block_t){header->address, header->count,
                  ompi_datatype_create_from_packed_description(
                      &description, ompi_comm_peer_lookup(window->comm, service->origin))};
    if (call->target.type == NULL) {
        return MPI_ERR_TYPE;
    }
    bounds_t bounds = onc_block_bounds(call->target);
    region_t region;
    onc_pointer_t pointer;
    onc_gpu_t *gpu = NULL;
    if (!regions_find(window->regions, bounds, &region) ||
        !onc_pointer_on_device((void *)bounds.low, &pointer)) {
        return MPI_ERR_RMA_RANGE;
    }
    CUresult result = onc_gpu_of(&pointer, &gpu);
    char *host =
        call_writes(call) ? service->body + header->description_bytes : service->reply->fetched;
    service->transfer =
        host_transfer(gpu, end_of_buffer(call->target), end_at((uintptr_t)host, ONC_PAGEABLE),
                      header->bytes, call_writes(call) ? FROM_PACKED : TO_PACKED);
    if (result == CUDA_SUCCESS && !call_is_atomic(call)) {
        onc_transfer_submit(&service->transfer);
    }
    return onc_transfer_error(result);
}

static void update_slice(const window_t *window, service_t *service)
{
    const rma_call_t *call = &service->call;
    size_t first = service->updated_bytes;
    size_t bytes = MIN(service->header.bytes - first,
                       SLICE_BYTES - SLICE_BYTES % element_of(call->target)->super.size);
    char *old = call_fetches(call) ? service->reply->fetched + first : allocate(bytes);
    onc_end_t target = end_of_buffer(call->target);
    target.data.first = first;
    char *sent =
        service->body + service->header.description_bytes + (call_writes(call) ? first : 0);
    CUresult result = by_host_update(call, service->transfer.gpu, target, bytes, sent, old);
    service->reply->error = onc_transfer_error(result);
    service->updated_bytes += bytes;
    regions_unlock(&window->regions->accumulating);
    if (!call_fetches(call)) {
        free(old);
    }
}

/* True once the reply is ready. */
static bool advance(const window_t *window, service_t *service)
{
    if (service->reply == NULL) {
        if (!has_ended(&service->request)) {
            return false;
        }
        service->reply = allocate(sizeof *service->reply + fetched_bytes(service));
        service->reply->error = begin(window, service);
        onc_transfers_poll();
    }
    if (service->reply->error != MPI_SUCCESS) {
        return true;
    }
    if (call_is_atomic(&service->call)) {
        if (regions_try_lock(&window->regions->accumulating)) {
            update_slice(window, service);
        }
        return service->updated_bytes == service->header.bytes;
    }
    CUresult result = onc_transfer_result(&service->transfer);
    if (result != CUDA_ERROR_NOT_READY) {
        service->reply->error = onc_transfer_error(result);
    }
    return result != CUDA_ERROR_NOT_READY;
}

static void send_reply(const window_t *window, service_t *service)
{
    remote_reply_t *reply = service->reply;
    if (service->call.target.type != NULL) {
        OMPI_DATATYPE_RELEASE(service->call.target.type);
    }
    free(service->body);
    size_t bytes = sizeof *reply + (reply->error == MPI_SUCCESS ? fetched_bytes(service) : 0);
    remote_require(MCA_PML_CALL(
        isend(reply, bytes, MPI_BYTE, service->origin, remote_tag(window, window->rank, TAG_REPLY),
              MCA_PML_BASE_SEND_STANDARD, window->comm, &service->request)));
}

static bool is_next_of_its_origin(const server_t *server, const service_t *service)
{
    const service_t *first = TAILQ_FIRST(&server->arriving);
    while (first != service && first->origin != service->origin) {
        first = TAILQ_NEXT(first, link);
    }
    return first == service;
}

static void free_replies(server_t *server)
{
    for (service_t *service = TAILQ_FIRST(&server->replying), *next = NULL; service != NULL;
         service = next) {
        next = TAILQ_NEXT(service, link);
        if (has_ended(&service->request)) {
            TAILQ_REMOVE(&server->replying, service, link);
            free(service->reply);
            free(service);
        }
    }
}

int server_poll(window_t *window)
{
    server_t *server = window->server;
    int served = 0;
    take_headers(window);
    for (service_t *service = TAILQ_FIRST(&server->arriving), *next = NULL; service != NULL;
         service = next) {
        next = TAILQ_NEXT(service, link);
        if (is_next_of_its_origin(server, service) && !onc_driver_forbidden() &&
            advance(window, service)) {
            send_reply(window, service);
            TAILQ_REMOVE(&server->arriving, service, link);
            TAILQ_INSERT_TAIL(&server->replying, service, link);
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
