/*
 * Messages of ours that nobody waits for. They are freed as they complete, and MPI_Finalize gives
 * the last ones time to, since transports complain of messages that are under way when they close.
 */
#ifndef ONC_AGREE_STRAYS_H
#define ONC_AGREE_STRAYS_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

enum {
    LARGEST_STRAY = 128
};

/* Both return at once. The first copies the data, and the second throws away what it receives. */
void stray_send(const void *data, size_t bytes, int rank, int tag, ompi_communicator_t *comm);
void stray_receive(int rank, int tag, ompi_communicator_t *comm);

/* The same, but `take` is called once, on any thread: with the message, or NULL if none will come.
 */
typedef void (*stray_fn)(void *context, const void *message);
void stray_receive_for(stray_fn take, void *context, int rank, int tag, ompi_communicator_t *comm);

#endif
