/* The atomic calls of a batch, at their target. The CPU applies them, in order. */
#ifndef ONC_ONESIDED_UPDATES_H
#define ONC_ONESIDED_UPDATES_H

#include "onesided/access.h"
#include "runtime/cuda/pointer.h"

/* An access, as its target sees it. */
typedef struct {
    rma_call_t call; /* its kind, its op and its target */
    size_t bytes;
    char *sent, *fetched;
    onc_pointer_t allocation; /* in which the target begins */
    int error;
    onc_transfer_t transfer;
} served_t;

/* The accesses that are left. Those that are not atomic, or have failed, are passed over. */
typedef struct {
    served_t *next, *end;
    size_t updated_bytes; /* of the next */
} updates_t;

/* Applies some, if the lock of `regions` is free. True once none is left. */
bool updates_advance(updates_t *updates, regions_t *regions);

#endif
