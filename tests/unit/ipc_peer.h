/* A second process on the simulated driver, which allocates, exports and frees when told to. */
#ifndef TEST_IPC_PEER_H
#define TEST_IPC_PEER_H

#include "runtime/shm/segment.h"

typedef struct {
    uint64_t address;
    int export;
} remote_t;

/* Starts MPI and the runtime in this process, with the given limit on mapped bytes. */
onc_gpu_t *ipc_start(void);
void ipc_stop(void);

/* Forks, so call it before anything starts CUDA. Then calls ipc_start, and attaches to the peer. */
peer_t *peer_start(onc_gpu_t **gpu);

/* Also calls ipc_stop. */
void peer_stop(void);

/* The peer allocates a buffer, fills it with a byte, and exports it. */
remote_t peer_allocate(size_t bytes, unsigned char fill);

/* The peer frees the buffer and then looks for freed exports, as it does after a collective. */
void peer_free(remote_t buffer);

#endif
