/* What messages keep on each GPU: scratch for sends, and two flags in our segment. */
#ifndef ONC_MESSAGES_OUTBOX_H
#define ONC_MESSAGES_OUTBOX_H

#include "runtime/cuda/gpu.h"

enum {
    MOST_CHUNKS = 32,
    PIECE_CHUNKS = 2
};

/* An allocation that peers can map. It is filled from the start, and empties all at once. */
typedef struct {
    onc_pointer_t pointer;
    size_t used;
    atomic_int users;
} chunk_t;

typedef struct {
    int unit; /* of the arena */
    uint32_t offset;
    uint64_t device_address;
} outbox_flag_t;

typedef struct {
    onc_mutex_t lock;     /* held while a send queues its work */
    outbox_flag_t ready;  /* counts the sends whose work has finished */
    uint64_t queued;      /* what it will have counted at the end */
    outbox_flag_t copied; /* set at the end of a batch of receives */
    chunk_t chunks[MOST_CHUNKS];
    int chunk_count;
    size_t chunk_bytes;
    /* Only for messages that a receive has matched, so that they always come free again. */
    chunk_t pieces[PIECE_CHUNKS];
} outbox_t;

/* NULL if there is no shared memory for the flags. */
outbox_t *outbox_of(onc_gpu_t *gpu);

/* With the lock held and the context current. NULL if there is no room. Lower `users` when done. */
chunk_t *outbox_take(outbox_t *outbox, size_t bytes, uint64_t *address);

/* The same, for messages that find no room there: allocates the chunks for their pieces, once. */
bool outbox_reserve_pieces(outbox_t *outbox);

/* With the lock held. NULL while all are in use. */
chunk_t *outbox_take_piece(outbox_t *outbox);

#endif
