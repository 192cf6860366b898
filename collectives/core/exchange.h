/* Small all-to-all exchanges over MPI's point-to-point layer, in log2(ranks) rounds. */
#ifndef ONC_CORE_EXCHANGE_H
#define ONC_CORE_EXCHANGE_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

typedef void (*merge_fn)(void *into, const void *other);

typedef enum {
    EXCHANGE_WAITING,
    EXCHANGE_DONE,
    EXCHANGE_FAILED
} exchange_status_t;

typedef struct {
    ompi_communicator_t *comm;
    int tag;
    char *buffer;
    size_t capacity, bytes;
    merge_fn merge;
    int distance; /* to the peers of this round */
    ompi_request_t *send, *receive;
} exchange_t;

/*
 * Merges all ranks' records or, without `merge`, gathers them. The first message leaves at once.
 * False if out of memory.
 */
bool exchange_begin(exchange_t *exchange, const void *record, size_t bytes, merge_fn merge);

exchange_status_t exchange_advance(exchange_t *exchange);

const void *exchange_merged(const exchange_t *exchange);
const void *exchange_gathered(const exchange_t *exchange, int rank);

/* Gives up the exchange under way, if any, and frees the buffer. */
void exchange_close(exchange_t *exchange);

#endif
