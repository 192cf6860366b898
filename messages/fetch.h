/* Copies from the senders' memory. One thread at a time may call these. */
#ifndef ONC_MESSAGES_FETCH_H
#define ONC_MESSAGES_FETCH_H

#include "messages/arrival.h"
#include "runtime/cuda/event.h"
#include "runtime/memory/pinned.h"

/* Messages into one GPU's memory. */
typedef struct {
    struct arrival_list arrivals;
    onc_gpu_t *gpu;
    onc_event_t event;
    pinned_t *bounce; /* for those whose senders have sent the data */
} fetch_batch_t;

/* Both set `declined` in each message that they cannot fetch. This one has finished on return. */
void fetch_to_host(arrival_t *arrival);

/* Queues the copies. Call fetch_end with the result of polling the event. */
void fetch_to_device(fetch_batch_t *batch);
void fetch_end(fetch_batch_t *batch, CUresult result);

#endif
