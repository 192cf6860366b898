/* Making and freeing a stream communicator. Both are collective, and may wait for the GPU. */
#ifndef ONC_ORDERED_SETUP_H
#define ONC_ORDERED_SETUP_H

#include "collectives/ordered/state.h"

int stream_comm_open(MPI_Comm comm, void *cuda_stream, bool plugin_enabled, stream_comm_t **opened);
void stream_comm_close(stream_comm_t *self);

#endif
