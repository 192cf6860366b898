/* Small all-to-all exchanges over MPI's point-to-point layer, in log2(ranks) rounds. */
#ifndef ONC_AGREE_EXCHANGE_H
#define ONC_AGREE_EXCHANGE_H

#include "collectives/call/status.h"
#include "collectives/call/vocabulary.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

typedef struct exchange exchange_t;

/* With d = exchange->distance, `other` is merged from the d ranks that begin d above this one. */
typedef void (*merge_fn)(const exchange_t *exchange, void *into, const void *other);

struct exchange {
    ompi_communicator_t *comm;
    int tag;
    bool peers_checked;
    reason_t mismatch;
    uint32_t skipped_targets, skipped_sources; /* a bit for each distance with no message */
    char *buffer;
    size_t capacity, bytes;
    merge_fn merge;
    int distance; /* to the peers of this round */
    ompi_request_t *send, *receive;
};

/*
 * Merges all ranks' records or, without `merge`, gathers them. The first message leaves at once.
 * False if out of memory.
 */
bool exchange_begin(exchange_t *exchange, const void *record, size_t bytes, merge_fn merge);

status_t exchange_test(exchange_t *exchange);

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
