#include "onesided/server.h"

#include "compat/request.h"
#include "onesided/service.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/pml/pml.h"

#include <sys/param.h>

/* A batch, from its head's arrival until its reply has left. */
typedef struct order {
    TAILQ_ENTRY(order) link;
    struct order *successor; /* from the same origin */
    int origin;
    ompi_request_t *request; /* that receives the rest, and then that sends the reply */
    wire_batch_t *batch;
    char *reply;
    service_t *service;
} order_t;

TAILQ_HEAD(order_list, order);

typedef struct server {
    union {
        uint64_t batch_bytes;
        char bytes[HEAD_BYTES];
    } head;
    ompi_request_t *listening; /* persistent, so that its callback is set before it can complete */
    atomic_bool has_head;
    struct order_list oldest; /* of each origin */
    order_t **newest;         /* by origin; NULL until the first has come */
    struct order_list replying;
} server_t;

_Static_assert(offsetof(wire_batch_t, bytes) == 0, "a head begins with the length of its batch");

static void *required(void *memory)
{
    wire_require(memory != NULL ? MPI_SUCCESS : MPI_ERR_NO_MEM);
    return memory;
}

/* It runs just before the request counts as complete. */
static int note_head(ompi_request_t *request)
{
    window_t *window = request->req_complete_cb_data;
    window->server->has_head = true;
    window_wake(window);
    return 0;
}

static void await_head(window_t *window)
{
    server_t *server = window->server;
    server->has_head = false;
    server->listening->req_complete_cb = note_head;
    server->listening->req_complete_cb_data = window;
    wire_require(server->listening->req_start(1, &server->listening));
}

void server_start(window_t *window)
{
    server_t *server = window->server = required(malloc(sizeof *server));
    server->newest = NULL;
    TAILQ_INIT(&server->oldest);
    TAILQ_INIT(&server->replying);
    wire_require(MCA_PML_CALL(irecv_init(&server->head, HEAD_BYTES, MPI_BYTE, MPI_ANY_SOURCE,
                                         wire_tag(window, window->rank, TAG_HEAD), window->comm,
                                         &server->listening)));
    await_head(window);
    window_set_served(window, true);
    window_wake(window);
}

static bool has_succeeded(const ompi_request_t *request)
{
    if (!compat_request_is_complete(request)) {
        return false;
    }
    wire_require(request->req_status.MPI_ERROR);
    return true;
}

/* Frees the request, if there is one. False if it has not completed. */
static bool has_ended(ompi_request_t **request)
{
    if (*request != NULL && has_succeeded(*request)) {
        ompi_request_free(request);
        *request = NULL;
    }
    return *request == NULL;
}

static void enqueue(const window_t *window, order_t *order)
{
    server_t *server = window->server;
    if (server->newest == NULL) {
        server->newest = required(calloc((size_t)window->size, sizeof(order_t *)));
    }
    order_t **newest = &server->newest[order->origin];
    if (*newest != NULL) {
        (*newest)->successor = order;
    } else {
        TAILQ_INSERT_TAIL(&server->oldest, order, link);
    }
    *newest = order;
}

static void dequeue(server_t *server, order_t *order)
{
    if (order->successor != NULL) {
        TAILQ_INSERT_BEFORE(order, order->successor, link);
    } else {
        server->newest[order->origin] = NULL;
    }
    TAILQ_REMOVE(&server->oldest, order, link);
}

static void take_heads(window_t *window)
{
    server_t *server = window->server;
    for (; server->has_head && has_succeeded(server->listening); await_head(window)) {
        size_t bytes = server->head.batch_bytes;
        order_t *order = required(malloc(sizeof *order));
        *order = (order_t){.origin = server->listening->req_status.MPI_SOURCE,
                           .batch = required(malloc(bytes))};
        memcpy(order->batch, &server->head, MIN(bytes, HEAD_BYTES));
        if (bytes > HEAD_BYTES) {
            wire_require(MCA_PML_CALL(irecv(
                (char *)order->batch + HEAD_BYTES, bytes - HEAD_BYTES, MPI_BYTE, order->origin,
                wire_tag(window, window->rank, TAG_REST), window->comm, &order->request)));
        }
        enqueue(window, order);
    }
}

/* True once the reply is ready. */
static bool advance(const window_t *window, order_t *order)
{
    if (!has_ended(&order->request) || onc_driver_forbidden()) {
        return false;
    }
    if (order->service == NULL) {
        order->reply = required(malloc(order->batch->reply_bytes));
        order->service = required(service_begin(window, order->origin, order->batch, order->reply));
    }
    return service_advance(window, order->service);
}

static void send_reply(const window_t *window, order_t *order)
{
    service_end(order->service);
    wire_require(MCA_PML_CALL(isend(order->reply, order->batch->reply_bytes, MPI_BYTE,
                                    order->origin, wire_tag(window, window->rank, TAG_REPLY),
                                    MCA_PML_BASE_SEND_STANDARD, window->comm, &order->request)));
    free(order->batch);
}

static void free_replies(server_t *server)
{
    for (order_t *order = TAILQ_FIRST(&server->replying), *next = NULL; order != NULL;
         order = next) {
        next = TAILQ_NEXT(order, link);
        if (has_ended(&order->request)) {
            TAILQ_REMOVE(&server->replying, order, link);
            free(order->reply);
            free(order);
        }
    }
}

int server_poll(window_t *window)
{
    server_t *server = window->server;
    int served = 0;
    take_heads(window);
    for (order_t *order = TAILQ_FIRST(&server->oldest), *next = NULL; order != NULL; order = next) {
        next = TAILQ_NEXT(order, link);
        if (advance(window, order)) {
            send_reply(window, order);
            dequeue(server, order);
            TAILQ_INSERT_TAIL(&server->replying, order, link);
            served++;
        }
    }
    free_replies(server);
    if (server->has_head || !TAILQ_EMPTY(&server->oldest) || !TAILQ_EMPTY(&server->replying)) {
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
    free((void *)server->newest);
    free(server);
}
