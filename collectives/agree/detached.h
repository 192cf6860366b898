/*
 * Messages of ours that nobody waits for. They are freed as they complete, and MPI_Finalize gives
 * the last ones time to, since transports complain of messages that are under way when they close.
 */
#ifndef ONC_AGREE_DETACHED_H
#define ONC_AGREE_DETACHED_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

enum {
    LARGEST_DETACHED = 128
};

/* Both return at once. The first copies the data, and the second throws away what it receives. */
void detached_send(const void *data, size_t bytes, int rank, int tag, ompi_communicator_t *comm);
void detached_receive(int rank, int tag, ompi_communicator_t *comm);

/* Calls `take` once, on any thread: with the message, or with NULL if none will come. */
typedef void (*detached_fn)(void *context, const void *message);
void detached_receive_for(detached_fn take, void *context, int rank, int tag,
                          ompi_communicator_t *comm);

#endif
