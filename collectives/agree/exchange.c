/*
 * In the round at distance d, a rank sends what it knows to rank - d and hears from rank + d. It
 * then knows about the 2d ranks from itself upwards.
 */
#include "collectives/agree/exchange.h"

#include "collectives/agree/peers.h"
#include "collectives/agree/strays.h"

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
        if (!REQUEST_COMPLETE(exchange->send) || !REQUEST_COMPLETE(exchange->receive)) {
            return STATUS_AGAIN;
        }
        opal_atomic_rmb();
        bool sent = finish_request(&exchange->send);
        if (!finish_request(&exchange->receive) || !sent) {
            return STATUS_FAILED;
        }
        if (exchange->merge != NULL) {
            exchange->merge(exchange->buffer, exchange->buffer + exchange->bytes);
        }
    }
    return STATUS_DONE;
}

reason_t exchange_mismatch(exchange_t *exchange)
{
    int size = ompi_comm_size(exchange->comm);
    for (int distance = 1; !exchange->peers_checked && distance < size; distance *= 2) {
        for (int sign = -1; sign <= 1; sign += 2) {
            reason_t reason = peer_mismatch(exchange->comm, rank_at(exchange, sign * distance));
            exchange->mismatch =
                reason_outranks(reason, exchange->mismatch) ? reason : exchange->mismatch;
        }
    }
    exchange->peers_checked = true;
    return exchange->mismatch;
}

void exchange_tell(exchange_t *exchange, const void *record, size_t bytes)
{
    ompi_communicator_t *comm = exchange->comm;
    bool all_match = exchange_mismatch(exchange) == REASON_NONE;
    for (int distance = 1; distance < ompi_comm_size(comm); distance *= 2) {
        int to = rank_at(exchange, -distance);
        int from = rank_at(exchange, distance);
        if (all_match || peer_mismatch(comm, to) == REASON_NONE) {
            stray_send(record, bytes, to, exchange->tag, comm);
        }
        if (all_match || peer_mismatch(comm, from) == REASON_NONE) {
            stray_receive(from, exchange->tag, comm);
        }
    }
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
        still_in_use = !REQUEST_COMPLETE(exchange->receive);
        finish_request(&exchange->receive);
    }
    if (exchange->send != NULL) {
        still_in_use |= !REQUEST_COMPLETE(exchange->send);
        finish_request(&exchange->send);
    }
    /* A message cannot be called back, so it keeps the buffer. */
    if (!still_in_use) {
        free(exchange->buffer);
    }
    exchange->buffer = NULL;
    exchange->capacity = 0;
}
