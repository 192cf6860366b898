/*
 * In the round at distance d, a rank sends what it knows to rank - d and hears from rank + d. It
 * then knows about the 2d ranks from itself upwards.
 */
#include "collectives/agree/exchange.h"

#include "collectives/agree/detached.h"
#include "collectives/agree/peers.h"
#include "compat/request.h"

#include "ompi/mca/pml/pml.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static int rank_at(const exchange_t *exchange, int distance)
{
    int size = ompi_comm_size(exchange->comm);
    return (ompi_comm_rank(exchange->comm) + distance + size) % size;
}

/* A request that cannot be made stays NULL. */
static void start_round(exchange_t *exchange, int distance)
{
    int size = ompi_comm_size(exchange->comm);
    exchange->distance = distance;
    if (distance >= size) {
        return;
    }
    bool gathers = exchange->merge == NULL;
    size_t bytes = exchange->bytes * (size_t)(gathers ? MIN(distance, size - distance) : 1);
    char *incoming = exchange->buffer + exchange->bytes * (size_t)(gathers ? distance : 1);
    if (MCA_PML_CALL(isend(exchange->buffer, bytes, MPI_BYTE, rank_at(exchange, -distance),
                           exchange->tag, MCA_PML_BASE_SEND_STANDARD, exchange->comm,
                           &exchange->send)) == OMPI_SUCCESS) {
        MCA_PML_CALL(irecv(incoming, bytes, MPI_BYTE, rank_at(exchange, distance), exchange->tag,
                           exchange->comm, &exchange->receive));
    }
}

bool exchange_begin(exchange_t *exchange, const void *record, size_t bytes, merge_fn merge)
{
    size_t needed = bytes * (merge != NULL ? 2 : (size_t)ompi_comm_size(exchange->comm));
    if (needed > exchange->capacity) {
        char *buffer = realloc(exchange->buffer, needed);
        if (buffer == NULL) {
            return false;
        }
        exchange->buffer = buffer;
        exchange->capacity = needed;
    }
    memcpy(exchange->buffer, record, bytes);
    exchange->bytes = bytes;
    exchange->merge = merge;
    start_round(exchange, 1);
    return true;
}

static bool finish_request(ompi_request_t **request)
{
    bool succeeded = (*request)->req_status.MPI_ERROR == MPI_SUCCESS;
    ompi_request_free(request);
    *request = NULL;
    return succeeded;
}

status_t exchange_test(exchange_t *exchange)
{
    int size = ompi_comm_size(exchange->comm);
    for (; exchange->distance < size; start_round(exchange, 2 * exchange->distance)) {
        if (exchange->send == NULL || exchange->receive == NULL) {
            return STATUS_FAILED;
        }
        if (!compat_request_is_complete(exchange->send) ||
            !compat_request_is_complete(exchange->receive)) {
            return STATUS_AGAIN;
        }
        bool sent = finish_request(&exchange->send);
        if (!finish_request(&exchange->receive) || !sent) {
            return STATUS_FAILED;
        }
        if (exchange->merge != NULL) {
            exchange->merge(exchange, exchange->buffer, exchange->buffer + exchange->bytes);
        }
    }
    return STATUS_DONE;
}

/* Whether messages pass between that rank and this one. Ranks without a driver never listen. */
static bool check_peer(exchange_t *exchange, int rank)
{
    ompi_communicator_t *comm = exchange->comm;
    reason_t reason = peer_mismatch(comm, rank);
    exchange->mismatch = reason_outranks(reason, exchange->mismatch) ? reason : exchange->mismatch;
    return reason == REASON_NONE &&
           (peer_has_driver(comm, ompi_comm_rank(comm)) || peer_has_driver(comm, rank));
}

reason_t exchange_mismatch(exchange_t *exchange)
{
    int size = ompi_comm_size(exchange->comm);
    for (int distance = 1; !exchange->peers_checked && distance < size; distance *= 2) {
        if (!check_peer(exchange, rank_at(exchange, -distance))) {
            exchange->skipped_targets |= (uint32_t)distance;
        }
        if (!check_peer(exchange, rank_at(exchange, distance))) {
            exchange->skipped_sources |= (uint32_t)distance;
        }
    }
    exchange->peers_checked = true;
    return exchange->mismatch;
}

static void tell_from(exchange_t *exchange, int distance, const void *record, size_t bytes)
{
    ompi_communicator_t *comm = exchange->comm;
    exchange_mismatch(exchange);
    for (; distance < ompi_comm_size(comm); distance *= 2) {
        if ((exchange->skipped_targets & (uint32_t)distance) == 0) {
            detached_send(record, bytes, rank_at(exchange, -distance), exchange->tag, comm);
        }
        if ((exchange->skipped_sources & (uint32_t)distance) == 0) {
            detached_receive(rank_at(exchange, distance), exchange->tag, comm);
        }
    }
}

void exchange_tell(exchange_t *exchange, const void *record, size_t bytes)
{
    tell_from(exchange, 1, record, bytes);
}

void exchange_leave(exchange_t *exchange, const void *record, size_t bytes)
{
    ompi_request_cancel(exchange->receive);
    while (!compat_request_is_complete(exchange->receive)) {
        opal_progress();
    }
    bool unheard = exchange->receive->req_status._cancelled != 0;
    finish_request(&exchange->receive);
    exchange_close(exchange);
    if (unheard) {
        detached_receive(rank_at(exchange, exchange->distance), exchange->tag, exchange->comm);
    }
    tell_from(exchange, 2 * exchange->distance, record, bytes);
}

const void *exchange_merged(const exchange_t *exchange)
{
    return exchange->buffer;
}

const void *exchange_gathered(const exchange_t *exchange, int rank)
{
    int size = ompi_comm_size(exchange->comm);
    size_t place = (size_t)((rank - ompi_comm_rank(exchange->comm) + size) % size);
    return exchange->buffer + place * exchange->bytes;
}

void exchange_close(exchange_t *exchange)
{
    bool still_in_use = false;
    if (exchange->receive != NULL) {
        ompi_request_cancel(exchange->receive);
        still_in_use = !compat_request_is_complete(exchange->receive);
        finish_request(&exchange->receive);
    }
    if (exchange->send != NULL) {
        still_in_use |= !compat_request_is_complete(exchange->send);
        finish_request(&exchange->send);
    }
    /* A message that could not be cancelled may still use the buffer, which is then leaked. */
    if (!still_in_use) {
        free(exchange->buffer);
    }
    exchange->buffer = NULL;
    exchange->capacity = 0;
}
