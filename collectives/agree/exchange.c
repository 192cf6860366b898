/*
 * In the round at distance d, a party sends what it knows to those d, 2d, ... below it, and hears
 * from those as far above. With a radix of r it then knows about the r * d from itself upwards.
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
    const team_t *team = exchange->team;
    int parties = exchange_parties(exchange);
    int self = team != NULL ? team->group : ompi_comm_rank(exchange->comm);
    int party = (self + distance + parties) % parties;
    return team != NULL ? team->first_ranks[party] : party;
}

static int peers_at(const exchange_t *exchange, int distance)
{
    return MIN(exchange_radix(exchange) - 1, (exchange_parties(exchange) - 1) / distance);
}

/* A request that cannot be made stays NULL. */
static void start_round(exchange_t *exchange, int distance)
{
    bool gathers = exchange->merge == NULL;
    int records = gathers ? MIN(distance, exchange_parties(exchange) - distance) : 1;
    size_t bytes = exchange->bytes * (size_t)records;
    exchange->distance = distance;
    exchange->peers = peers_at(exchange, distance);
    for (int i = 0; i < exchange->peers; i++) {
        int steps = (i + 1) * distance;
        char *incoming = exchange->buffer + exchange->bytes * (size_t)(gathers ? steps : i + 1);
        if (MCA_PML_CALL(isend(exchange->buffer, bytes, MPI_BYTE, rank_at(exchange, -steps),
                               exchange->tag, MCA_PML_BASE_SEND_STANDARD, exchange->comm,
                               &exchange->sends[i])) == OMPI_SUCCESS) {
            MCA_PML_CALL(irecv(incoming, bytes, MPI_BYTE, rank_at(exchange, steps), exchange->tag,
                               exchange->comm, &exchange->receives[i]));
        }
    }
}

bool exchange_begin(exchange_t *exchange, const void *record, size_t bytes, merge_fn merge)
{
    size_t needed =
        bytes * (size_t)(merge != NULL ? exchange_radix(exchange) : exchange_parties(exchange));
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

static status_t test_round(exchange_t *exchange)
{
    for (int i = 0; i < exchange->peers; i++) {
        if (exchange->sends[i] == NULL || exchange->receives[i] == NULL) {
            return STATUS_FAILED;
        }
        if (!compat_request_is_complete(exchange->sends[i]) ||
            !compat_request_is_complete(exchange->receives[i])) {
            return STATUS_AGAIN;
        }
    }
    bool succeeded = true;
    for (int i = 0; i < exchange->peers; i++) {
        succeeded &= finish_request(&exchange->sends[i]);
        succeeded &= finish_request(&exchange->receives[i]);
    }
    return succeeded ? STATUS_DONE : STATUS_FAILED;
}

status_t exchange_test(exchange_t *exchange)
{
    while (exchange->peers > 0) {
        status_t status = test_round(exchange);
        if (status != STATUS_DONE) {
            return status;
        }
        if (exchange->merge != NULL) {
            exchange->merge(exchange, exchange->buffer);
        }
        start_round(exchange, exchange_radix(exchange) * exchange->distance);
    }
    return STATUS_DONE;
}

int exchange_awaited(const exchange_t *exchange)
{
    for (int i = 0; i < exchange->peers; i++) {
        if (exchange->receives[i] != NULL && !compat_request_is_complete(exchange->receives[i])) {
            return rank_at(exchange, (i + 1) * exchange->distance);
        }
    }
    return -1;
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

/* A team has been wired up, so all its ranks match. */
static void tell_from(exchange_t *exchange, int distance, const void *record, size_t bytes)
{
    ompi_communicator_t *comm = exchange->comm;
    if (exchange->team == NULL) {
        exchange_mismatch(exchange);
    }
    for (; distance < exchange_parties(exchange); distance *= exchange_radix(exchange)) {
        for (int i = 1; i <= peers_at(exchange, distance); i++) {
            if ((exchange->skipped_targets & (uint32_t)distance) == 0) {
                detached_send(record, bytes, rank_at(exchange, -i * distance), exchange->tag, comm);
            }
            if ((exchange->skipped_sources & (uint32_t)distance) == 0) {
                detached_receive(rank_at(exchange, i * distance), exchange->tag, comm);
            }
        }
    }
}

void exchange_tell(exchange_t *exchange, const void *record, size_t bytes)
{
    tell_from(exchange, 1, record, bytes);
}

void exchange_leave(exchange_t *exchange, const void *record, size_t bytes)
{
    for (int i = 0; i < exchange->peers; i++) {
        ompi_request_t **receive = &exchange->receives[i];
        ompi_request_cancel(*receive);
        while (!compat_request_is_complete(*receive)) {
            opal_progress();
        }
        if ((*receive)->req_status._cancelled != 0) {
            detached_receive(rank_at(exchange, (i + 1) * exchange->distance), exchange->tag,
                             exchange->comm);
        }
        finish_request(receive);
    }
    exchange_close(exchange);
    tell_from(exchange, exchange_radix(exchange) * exchange->distance, record, bytes);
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
    for (int i = 0; i < exchange->peers; i++) {
        if (exchange->receives[i] != NULL) {
            ompi_request_cancel(exchange->receives[i]);
            still_in_use |= !compat_request_is_complete(exchange->receives[i]);
            finish_request(&exchange->receives[i]);
        }
        if (exchange->sends[i] != NULL) {
            still_in_use |= !compat_request_is_complete(exchange->sends[i]);
            finish_request(&exchange->sends[i]);
        }
    }
    /* A message that could not be cancelled may still use the buffer, which is then leaked. */
    if (!still_in_use) {
        free(exchange->buffer);
    }
    exchange->buffer = NULL;
    exchange->capacity = 0;
    exchange->peers = 0;
}
