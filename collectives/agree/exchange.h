/* Small all-to-all exchanges over MPI's point-to-point layer, in a logarithmic number of rounds. */
#ifndef ONC_AGREE_EXCHANGE_H
#define ONC_AGREE_EXCHANGE_H

#include "collectives/agree/team.h"
#include "collectives/call/status.h"
#include "collectives/call/vocabulary.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

enum {
    LARGEST_RADIX = 4
};

typedef struct exchange exchange_t;

/*
 * `records` has this party's and then those of its exchange->peers sources, which are to be merged
 * into the first. With d = exchange->distance, record j covers the d parties that begin j * d above
 * this one.
 */
typedef void (*merge_fn)(const exchange_t *exchange, void *records);

struct exchange {
    ompi_communicator_t *comm;
    int tag;
    /* If given, the parties are its groups' first ranks, which only merge. Otherwise all ranks. */
    const team_t *team;
    bool peers_checked;
    reason_t mismatch;
    uint32_t skipped_targets, skipped_sources; /* a bit for each distance with no message */
    char *buffer;
    size_t capacity, bytes;
    merge_fn merge;
    int distance, peers; /* of this round: it has that many, each that much further on */
    ompi_request_t *sends[LARGEST_RADIX - 1], *receives[LARGEST_RADIX - 1];
};

static inline int exchange_parties(const exchange_t *exchange)
{
    return exchange->team != NULL ? exchange->team->groups : ompi_comm_size(exchange->comm);
}

/*
 * The factor by which a party's knowledge grows in each round. Nodes wait for fewer rounds of more
 * messages. Ranks with only host buffers wait for nothing, and so want the fewest messages.
 */
static inline int exchange_radix(const exchange_t *exchange)
{
    return exchange->team != NULL ? LARGEST_RADIX : 2;
}

/*
 * Merges all parties' records or, without `merge`, gathers them. The first messages leave at once.
 * False if out of memory.
 */
bool exchange_begin(exchange_t *exchange, const void *record, size_t bytes, merge_fn merge);

status_t exchange_test(exchange_t *exchange);

/* The rank from which it has yet to hear in this round, or -1. */
int exchange_awaited(const exchange_t *exchange);

/* The worst peer_mismatch among the ranks that this one sends to or hears from in an exchange. */
reason_t exchange_mismatch(exchange_t *exchange);

/*
 * Takes part in a merge without waiting or learning the result, for a record that settles the
 * matter whatever it is merged with. All its rounds leave at once, for the peers that match.
 */
void exchange_tell(exchange_t *exchange, const void *record, size_t bytes);

/* Ends a merge that is under way in the same manner, from the round that it has reached. */
void exchange_leave(exchange_t *exchange, const void *record, size_t bytes);

const void *exchange_merged(const exchange_t *exchange);
const void *exchange_gathered(const exchange_t *exchange, int rank);

/* Gives up the exchange under way, if any, and frees the buffer. */
void exchange_close(exchange_t *exchange);

#endif
